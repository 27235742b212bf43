"""The CPU that code is generated for."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from tenfold.runtime.cores import thread_count
from tenfold.runtime.signals import signals_deferred

_SSE4 = frozenset({"sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"})
INSTRUCTION_SETS = {
    "avx2": ("x86-64-v3", _SSE4 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}),
    "sse4": ("x86-64-v2", _SSE4),
}
"""What `TENFOLD_CPU` can limit the code to: LLVM's name for such a CPU, and its features."""


@dataclass(frozen=True)
class Target:
    """All that code generation may depend on, apart from the program. The disk cache keys on it."""

    triple: str
    cpu: str
    features: frozenset[str]
    fastmath: bool = False
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    """The data caches that one core can count on."""
    l3_bytes: int = 32 << 20
    """The last cache, which the cores share."""
    threads: int = 1
    """How many threads matrix products are blocked for. The code is right on any number."""

    @property
    def identity(self) -> str:
        """The same for equal targets, in every process."""
        return repr(vars(self) | {"features": sorted(self.features)})

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_avx512(self) -> bool:
        return self.features >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"}

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has_avx512 else 32

    def limited_to(self, instruction_set: str) -> "Target":
        cpu, features = INSTRUCTION_SETS[instruction_set]
        return replace(self, cpu=cpu, features=features)

    @property
    def instruction_sets(self) -> list[str]:
        return [name for name, (_, features) in INSTRUCTION_SETS.items() if features <= self.features]

    def machine(self, level: int = 2) -> llvm.TargetMachine:
        # A CPU's name implies features that a hypervisor may have switched off.
        lacking = [name for name, present in _host_features().items() if not present]
        features = [f"-{name}" for name in lacking if self.triple == llvm.get_process_triple()]
        features += [f"+{name}" for name in sorted(self.features)]
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu, features=",".join(features), opt=level, reloc="pic", codemodel="small"
        )


@cache
def _host_features() -> dict[str, bool]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return dict(llvm.get_host_cpu_features())


def _cache_sizes(folder: Path) -> dict[str, int]:
    """The `Target` fields that Linux can fill in. An L2 that many CPUs share is divided among them."""
    sizes = {}
    for entry in folder.glob("index*"):
        try:
            level, kind, size, sharers = (
                (entry / name).read_text().strip() for name in ("level", "type", "size", "shared_cpu_map")
            )
            # Two sharers are one core's hardware threads.
            cores = max(1, int(sharers.replace(",", ""), 16).bit_count() // 2)
            nbytes = (int(size.removesuffix("K")) << 10) // (1 if level == "3" else cores)
        except (OSError, ValueError):
            continue
        if level in ("1", "2", "3") and kind != "Instruction" and nbytes:
            sizes[f"l{level}_bytes"] = nbytes
    return sizes


def host() -> Target:
    """This machine's CPU, with the threads that the process may use."""
    return replace(host_cpu(), threads=thread_count())


@cache
@signals_deferred()
def host_cpu() -> Target:
    """This machine's CPU, limited to the instruction set that `TENFOLD_CPU` names."""
    features = frozenset(name for name, present in _host_features().items() if present)
    caches = _cache_sizes(Path("/sys/devices/system/cpu/cpu0/cache"))
    target = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, False, **caches)
    setting = os.environ.get("TENFOLD_CPU", "").strip() or "native"
    if setting not in (choices := ["native", *target.instruction_sets]):
        raise ValueError(f"On this machine TENFOLD_CPU must be one of {', '.join(choices)}, not {setting!r}.")
    return target if setting == "native" else target.limited_to(setting)
