"""Prints a program that is too long to write out: large_program.py KIND SIZE [COLUMNS]."""

import sys

kind, size = sys.argv[1], int(sys.argv[2])
columns = sys.argv[3] if len(sys.argv) > 3 else 8
arguments = ["%v0: !row", "%ids: tensor<?x8xi32>", "%b: !ids"]
result = "!row"
body = []

if kind == "arguments":
    arguments += [f"%unused{i}: !row" for i in range(size - len(arguments))]
    size = 0
elif kind in ("chain", "sampled-chain"):
    body = [f"%v{i + 1} = arith.negf %v{i} : !row" for i in range(size)]
elif kind == "selections":
    result = "tensor<?x2xi32>"
    body = ["%x0 = math.exp %v0 : !row", "%s0 = arith.constant 0 : i32"]
    body.append(f"%t0 = samp.splat %s0 : (i32) -> {result}")
    for i in range(size):
        total = f"%v{size}" if i == size - 1 else f"%t{i + 1}"
        body += [
            f"%x{i + 1} = math.log %x{i} : !row",
            f"%top{i}:2 = samp.topk %x{i} k = 2 : (!row) -> (tensor<?x2xf32>, {result})",
            f"{total} = arith.addi %t{i}, %top{i}#1 : {result}",
        ]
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
elif kind == "sampled-chain":
    result = "!ids"
    body.append(
        f"%v{size + 1}, %valid = samp.sample %v{size}, %b, %b top_k = %b"
        " : (!row, !ids, !ids, !ids) -> (!ids, tensor<?xi1>)"
    )
    size += 1

print(f"!row = tensor<?x{columns}xf32>", "!ids = tensor<?xi32>", sep="\n")
print(f"func.func @large({', '.join(arguments)}) -> {result} {{")
print(*body, f"return %v{size} : {result}", "}", sep="\n")
