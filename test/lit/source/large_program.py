"""Prints a program that is too long to write out: large_program.py KIND SIZE."""

import sys

kind, size = sys.argv[1], int(sys.argv[2])
arguments = ["%v0: !row", "%ids: tensor<?x8xi32>", "%b: !ids"]
result = "!row"
body = []

if kind == "arguments":
    arguments += [f"%unused{i}: !row" for i in range(size - len(arguments))]
    size = 0
elif kind == "chain":
    body = [f"%v{i + 1} = arith.negf %v{i} : !row" for i in range(size)]
elif kind == "buffers":
    # Each expansion is a launch, whose result the last kernel reads from memory.
    arguments[0], result = "%v0: !ids", "!ids"
    for i in range(size):
        replacement = f"{{replace_from = {i} : i32, replace_to = 0 : i32}}"
        body += [
            f"%e{i} = samp.expand %b, %b {replacement} : (!ids, !ids) -> !ids",
            f"%v{i + 1} = arith.addi %v{i}, %e{i} : !ids",
        ]
else:
    # Each step needs the previous one at two places, which doubles what is inlined.
    for i in range(size):
        body += [
            f"%g{i} = samp.gather %v{i}, %ids : (!row, tensor<?x8xi32>) -> !row",
            f"%v{i + 1} = arith.addf %v{i}, %g{i} : !row",
        ]
if kind == "gathered-logits":
    result = "tensor<?x2xi32>"
    body.append(
        f"%v{size + 1} = samp.reject_greedy %b, %v{size}, %b, %b max_draft = 1"
        f" : (!ids, !row, !ids, !ids) -> {result}"
    )
    size += 1

print("!row = tensor<?x8xf32>", "!ids = tensor<?xi32>", sep="\n")
print(f"func.func @large({', '.join(arguments)}) -> {result} {{")
print(*body, f"return %v{size} : {result}", "}", sep="\n")
