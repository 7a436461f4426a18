name: busy
resources: {accelerators: "A100:4"}
time_limit: 1h
run: sleep 3600
