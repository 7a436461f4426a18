name: count
workdir: .
inputs: {source: ../../tests}
resources: {accelerators: "A100:4"}
run: python count.py "$SKERRY_INPUT_SOURCE" | tee "$SKERRY_OUTPUT/names.txt"
