"""The memory and processor time of a process and all that it has started."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil


def pss_mb(pid: int | None = None, itself: bool = True, libraries: bool = True) -> Counter[str]:
    """By process name. A page that several share is split among them, so the figures add up.

    The share of the `libraries` changes whenever another program loads them, which would hide a leak or feign one.
    """
    top, sizes = psutil.Process(pid), Counter[str]()
    for process in [top] * itself + top.children(recursive=True):
        with suppress(psutil.Error, OSError):
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            kinds = "Pss" if libraries else "Pss_Anon|Pss_Shmem"
            sizes[process.name()] += (
                sum(map(int, re.findall(rf"^(?:{kinds}): +(\d+)", rollup, re.MULTILINE))) * 1024 // 10**6
            )
    return sizes


def cpu_s(pid: int) -> Counter[str]:
    top, times = psutil.Process(pid), Counter[str]()
    for process in [top, *top.children(recursive=True)]:
        with suppress(psutil.Error):
            times[process.name()] += sum(process.cpu_times()[:2])
    return times
