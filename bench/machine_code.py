"""Reads the machine code of the hot kernels that a dry run has left. Usage: machine_code.py FOLDER"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

# An H100's multiprocessor, and the work-groups that every kernel has.
REGISTERS = 65536
SHARED_BYTES = 228 << 10
RESERVED_SHARED_BYTES = 1 << 10
MOST_GROUPS = 8
GROUP_SIZE = 256

# With two groups, one computes while the other waits. A kernel for tensor cores fills its registers with tiles instead.
FEWEST_GROUPS = 2
# A kernel that moves this share of a workload's bytes must move 16 at a time, if that workload's sizes allow it.
HOT_SHARE = 0.01


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    operands: str

    def target(self) -> int:
        return int(self.operands.rsplit("0x", 1)[1], 16)

    def bytes_moved(self) -> int:
        bits = re.search(r"\.[US]?(8|16|64|128)\b", self.opcode)
        return int(bits[1]) // 8 if bits else 4


class Kernel:
    def __init__(self, path: Path) -> None:
        tools = Path(str(files("nvidia") / "cu13" / "bin"))
        listing = subprocess.check_output(
            [tools / "cuobjdump", "-res-usage", "-sass", path],
            text=True,
            env={**os.environ, "NVDISASM_PATH": str(tools)},
        )
        self.usage = {name: int(count) for name, count in re.findall(r"\b(REG|STACK|SHARED):(\d+)", listing)}
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?([^\s;]+)([^;]*);", listing)
        self.code = [Instruction(int(address, 16), opcode, operands) for address, opcode, operands in lines]
        self.loops = [range(jump.target(), jump.address) for jump in self.having("BRA") if jump.target() < jump.address]

    def having(self, *prefixes: str) -> list[Instruction]:
        return [each for each in self.code if each.opcode.startswith(prefixes)]

    def groups(self) -> int:
        """How many fit a multiprocessor at once. Registers are given out in eights."""
        by_registers = REGISTERS // (GROUP_SIZE * -(-self.usage["REG"] // 8) * 8)
        return min(MOST_GROUPS, by_registers, SHARED_BYTES // (self.usage["SHARED"] + RESERVED_SHARED_BYTES))

    def widest(self, prefix: str) -> int:
        return max((each.bytes_moved() for each in self.having(prefix)), default=0)

    def is_in_loop(self, address: int) -> bool:
        """Without any, the whole kernel is the loop over the elements."""
        return not self.loops or any(address in loop for loop in self.loops)

    def divides(self) -> bool:
        """Whether a loop divides 64-bit integers. That starts from a reciprocal, in place or in a subroutine."""
        reciprocals = [each.address for each in self.having("I2F.U64.RP")]
        returns = [each.address for each in self.having("RET")]
        calls = [
            call.address
            for call in self.having("CALL")
            for end in [min(address for address in returns if address > call.target())]
            if any(call.target() <= address < end for address in reciprocals)
        ]
        return any(map(self.is_in_loop, reciprocals + calls))

    def faults(self, least_width: int) -> set[str]:
        found = {
            "spills": any(self.is_in_loop(each.address) for each in self.having("LDL", "STL")),
            "occupancy": self.groups() < FEWEST_GROUPS and not self.having("HMMA"),
            "narrow": max(self.widest("LDG"), self.widest("STG")) < least_width,
            "division": self.divides(),
        }
        return {fault for fault, is_found in found.items() if is_found}


def main(folder: Path) -> int:
    failures = 0
    print("| Kernel | Registers | Stack | Shared | Groups at once | Load | Store | Hottest in | |")
    print("|---|--:|--:|--:|--:|--:|--:|---|---|")
    for name, entry in json.loads((folder / "kernels.json").read_text()).items():
        kernel = Kernel(folder / name)
        is_hot = "planted" in entry or max(entry.get("regular_shares", {}).values(), default=0) >= HOT_SHARE
        # Each channel that a batch norm sums up takes registers and shared memory, so it reads four halves at a time.
        sums_up_columns = name.startswith("columns") and kernel.usage["SHARED"] > 0
        faults = kernel.faults(least_width=0 if not is_hot else 8 if sums_up_columns else 16)
        if "planted" in entry:
            row, is_right = f"planted: {entry['planted']}", entry["planted"] in faults
        else:
            row, is_right = max(entry["shares"], key=entry["shares"].get), not faults
        failures += not is_right
        figures = [*kernel.usage.values(), kernel.groups(), kernel.widest("LDG"), kernel.widest("STG")]
        verdict = ", ".join(sorted(faults)) + ("" if is_right else " FAILED")
        print("|", " | ".join(map(str, [name, *figures, row, verdict])), "|")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
