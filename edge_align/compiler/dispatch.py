"""One library for every processor of a family: kernels are compiled for each dot product, and chosen at run time.

The operating system says what the processor has. Each call asks again, which costs a few dozen instructions and needs
no state. Asking the processor itself is fatal on ARM before Linux 4.11, and slow on x86 in a virtual machine.
"""

import re
from typing import Any, NamedTuple

import llvmlite.binding as llvm

_AT_HWCAP, _AT_HWCAP2, _PF_AVX2 = 16, 26, 40


class Extension(NamedTuple):
    features: str  # As LLVM names them.
    entry: int  # What the query is asked,
    bit: int  # and the bit of its answer.


class Dispatch(NamedTuple):
    functions: str  # A pattern for those that get a version for each extension. Kernels have Numba's mangled names.
    query: str
    linkage: str  # With a weak reference, the library still links, and runs its baseline, where there is no query.
    extensions: dict[str, Extension]  # By their keys in `BODIES`. Each needs those before it too.


DISPATCHES = {
    "aarch64": Dispatch(
        r"convolution\d+(convolve|run_output_layer)B", "getauxval", "extern_weak",
        {"sdot": Extension("+dotprod", _AT_HWCAP, 20), "smmla": Extension("+dotprod,+i8mm", _AT_HWCAP2, 13)},
    ),
    "windows": Dispatch(
        r"^ea_(align|measure|detect|track)$", "IsProcessorFeaturePresent", "dllimport",
        {"avx2": Extension("+avx2", _PF_AVX2, 0)},
    ),
}  # fmt: skip


def with_dispatch(how: Dispatch, baseline: Any, versions: dict[str, Any]) -> Any:
    """Merge whole copies of the kernels, one for each extension. What is not called is pruned later."""
    names = [function.name for function in baseline.functions if re.search(how.functions, function.name)]
    text = str(baseline)
    for name in names:
        parameters = [f"{each.type} %a{index}" for index, each in enumerate(baseline.get_function(name).arguments)]
        text = re.sub(rf"(?m)^(define .*@{name})\(", r"\1.baseline(", text)
        text += _dispatcher(how, name, ", ".join(parameters))
    merged = llvm.parse_assembly(f"{text}declare {how.linkage} i64 @{how.query}(i64) nounwind\n")
    for key, version in versions.items():
        for function in version.functions:
            if function.name in names:
                function.name, function.linkage = f"{function.name}.{key}", "external"
            elif not function.is_declaration:
                function.linkage = "internal"
        attribute = f'"target-features"="{how.extensions[key].features}"'
        merged.link_in(llvm.parse_assembly(re.sub(r"(?m)^(define .*) \{$", rf"\1 {attribute} {{", str(version))))
    return merged


def _dispatcher(how: Dispatch, name: str, parameters: str) -> str:
    code = f"define i32 @{name}({parameters}) noinline nounwind {{\n"
    code += f"%present = icmp ne ptr @{how.query}, null\nbr i1 %present, label %baseline.runs, label %baseline\n"
    last = "baseline"
    for key, (_, entry, bit) in how.extensions.items():
        code += (
            f"{last}.runs:\n%{key}.bits = call i64 @{how.query}(i64 {entry})\n"
            f"%{key}.bit = and i64 %{key}.bits, {1 << bit}\n%{key}.set = icmp ne i64 %{key}.bit, 0\n"
            f"br i1 %{key}.set, label %{key}.runs, label %{last}\n"
        )
        last = key
    code += f"{last}.runs:\nbr label %{last}\n"
    for key in ("baseline", *how.extensions):
        code += f"{key}:\n%{key}.status = call i32 @{name}.{key}({parameters})\nret i32 %{key}.status\n"
    return code + "}\n" + "".join(f"declare i32 @{name}.{key}({parameters})\n" for key in how.extensions)
