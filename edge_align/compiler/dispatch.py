"""One library for every 64-bit ARM core: the convolutions are compiled for each dot product, and chosen at run time.

Linux and Android report a core's features through `getauxval`. The reference to it is weak, so the library links and
runs its baseline where there is none. Reading the ID registers instead would be fatal before Linux 4.11. Each layer
asks again, which costs a few dozen instructions and needs no state.
"""

import re
from typing import Any, NamedTuple

import llvmlite.binding as llvm

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_DISPATCHED = re.compile(r"convolution\d+(convolve|run_output_layer)B")  # In Numba's mangled names.


class Extension(NamedTuple):
    features: str  # As LLVM names them.
    entry: int  # Of the auxiliary vector,
    bit: int  # and the bit in it.


# By their keys in `BODIES`. Each needs those before it too.
EXTENSIONS = {"sdot": Extension("+dotprod", _AT_HWCAP, 20), "smmla": Extension("+dotprod,+i8mm", _AT_HWCAP2, 13)}


def with_dispatch(baseline: Any, versions: dict[str, Any]) -> Any:
    """Merge whole copies of the kernels, one for each of `EXTENSIONS`. What is not called is pruned later."""
    names = [function.name for function in baseline.functions if _DISPATCHED.search(function.name)]
    text = str(baseline)
    for name in names:
        parameters = [f"{each.type} %a{index}" for index, each in enumerate(baseline.get_function(name).arguments)]
        text = re.sub(rf"(?m)^(define .*@{name})\(", r"\1.baseline(", text) + _dispatcher(name, ", ".join(parameters))
    merged = llvm.parse_assembly(text + "declare extern_weak i64 @getauxval(i64) nounwind\n")
    for key, version in versions.items():
        for function in version.functions:
            if function.name in names:
                function.name, function.linkage = f"{function.name}.{key}", "external"
            elif not function.is_declaration:
                function.linkage = "internal"
        attribute = f'"target-features"="{EXTENSIONS[key].features}"'
        merged.link_in(llvm.parse_assembly(re.sub(r"(?m)^(define .*) \{$", rf"\1 {attribute} {{", str(version))))
    return merged


def _dispatcher(name: str, parameters: str) -> str:
    code = f"define internal i32 @{name}({parameters}) noinline nounwind {{\n"
    code += "%present = icmp ne ptr @getauxval, null\nbr i1 %present, label %baseline.runs, label %baseline\n"
    last = "baseline"
    for key, (_, entry, bit) in EXTENSIONS.items():
        code += (
            f"{last}.runs:\n%{key}.bits = call i64 @getauxval(i64 {entry})\n"
            f"%{key}.bit = and i64 %{key}.bits, {1 << bit}\n%{key}.set = icmp ne i64 %{key}.bit, 0\n"
            f"br i1 %{key}.set, label %{key}.runs, label %{last}\n"
        )
        last = key
    code += f"{last}.runs:\nbr label %{last}\n"
    for key in ("baseline", *EXTENSIONS):
        code += f"{key}:\n%{key}.status = call i32 @{name}.{key}({parameters})\nret i32 %{key}.status\n"
    return code + "}\n" + "".join(f"declare i32 @{name}.{key}({parameters})\n" for key in EXTENSIONS)
