"""Compares `cuda-arch` with a real GPU: builds one kernel for several targets, and launches each.

    python -m benchmarks.gpu_agreement sm_90

Name the architecture of this machine's GPU. It needs nvcc 12.8 or later.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import libaudit

KERNEL = Path(__file__).parents[1] / "fixtures/cuda_kernel.cu"
TARGETS = ("sm_80", "sm_89", "sm_90", "sm_90a", "sm_100", "compute_80", "compute_90a", "compute_100")
LAUNCH = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).answer())"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpu")
    gpu = parser.parse_args().gpu
    disagreements = 0
    with tempfile.TemporaryDirectory() as folder:
        for target in TARGETS:
            library = f"{folder}/lib{target}.so"
            code = f"-gencode=arch=compute_{target.partition('_')[2]},code={target}"
            subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", code, KERNEL, "-o", library], check=True)
            status = subprocess.run([sys.executable, "-c", LAUNCH, library]).returncode
            findings = libaudit.scan(sys.executable, imports=[library], cuda_arch=gpu).findings
            warned = any(finding.rule == "cuda-arch" for finding in findings)
            disagreements += warned != bool(status)
            print(f"{target:12} CUDA status {status:3}, {'warned' if warned else 'quiet'}")
    sys.exit(disagreements)


if __name__ == "__main__":
    main()
