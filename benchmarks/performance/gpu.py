"""Check both models on a GPU against the CPU, and time them beside their references.

    python -m benchmarks.performance.gpu [--device cuda]

It needs only torch, PyG, NumPy, SciPy and scikit-learn, and generates its data. A part that
fails is reported, the others still run, and the exit status is then 1.
"""

import argparse
import sys
import traceback

import torch

from benchmarks.performance import gpu_anomaly


def check_nodes(device: torch.device) -> None:
    # Imported here, so that a failure to import counts against this part alone.
    from benchmarks.performance import gpu_nodes

    gpu_nodes.main(device)


def profile_nodes(device: torch.device) -> None:
    from benchmarks.performance import gpu_nodes

    gpu_nodes.profile_rounds(device)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    device = parser.parse_args().device
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA GPU here. --device cpu tries the script without one.")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}")

    failures = 0
    # A failed recording can leave the GPU unusable, so whatever can do without one comes first.
    parts = gpu_anomaly.EAGER_PARTS | {"GFL-SAR": check_nodes} | gpu_anomaly.RECORDED_PARTS
    parts["GFL-SAR by operator"] = profile_nodes  # last, so that the profiler slows no timing
    for title, part in parts.items():
        print(f"\n## {title}\n", flush=True)
        try:
            part(device)
        except Exception:
            failures += 1
            print(f"FAILED\n{traceback.format_exc(limit=-6)}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
