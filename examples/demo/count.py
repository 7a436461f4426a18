"""Print the names that a folder's Python files use most."""

import ast
import sys
from collections import Counter
from pathlib import Path

files = list(Path(sys.argv[1]).rglob("*.py"))
nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
names = Counter(node.id for node in nodes if isinstance(node, ast.Name))
print(f"{names.total():,} names in {len(files)} files")
for name, count in names.most_common(5):
    print(f"{count:>8,}  {name}")
