"""Times a jitted apply_tesseract that doubles a vector, against `photonflow serve double` and the stock server.

The client is the stock one throughout, so the servers make the difference. Each round starts fresh processes for
every setup in turn, and the table has the median of the rounds' medians, in ms. It needs the packages of
scripts/requirements.txt; for cuda_ipc, also JAX for CUDA. binref is timed on the stock server alone, because a
client made by from_url cannot send it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SIZES = [m * 10**e for e in range(3, 8) for m in (1, 3)] + [10**8]
SETUPS = ("stock base64", "ours base64", "stock binref", "stock cuda_ipc", "ours cuda_ipc")


@contextmanager
def our_server(binary: str, device: str) -> Iterator[Any]:
    from tesseract_core import Tesseract  # type: ignore[import-untyped]

    command = [binary, "serve", "double", "--listen", "127.0.0.1:0", "--device", device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            words = server.stdout.readline().split()
            if not words:
                sys.exit(f"{binary} did not start")
            yield Tesseract.from_url(words[-1])
        finally:
            server.terminate()


@contextmanager
def stock_server(encoding: str) -> Iterator[Any]:
    from tesseract_core import Tesseract

    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as folder:
        options: dict[str, Any] = {"gpu_transport": "cuda_ipc"} if encoding == "cuda_ipc" else {}
        if encoding == "binref":
            options = {"input_path": Path(folder, "in"), "output_path": Path(folder, "out")}
            for path in options.values():
                path.mkdir()
            options["output_format"] = "json+binref"
        options["runtime_config"] = {"debug": False}  # or it runs with a debugger listening
        api = HERE / "stock_double" / "tesseract_api.py"
        with Tesseract.from_source(api, python_executable=sys.executable, **options) as tesseract:
            yield tesseract


def time_setup(args: argparse.Namespace) -> dict[str, Any]:
    """Times every size for one setup, in this process."""
    import jax
    from tesseract_jax import apply_tesseract  # type: ignore[import-untyped]

    server, encoding = args.child.split()
    device = jax.devices()[0]
    gpu = device.platform == "gpu"
    result: dict[str, Any] = {"device": device.device_kind, "gpu": gpu, "ms": {}}
    if encoding == "cuda_ipc" and not gpu:
        return result
    with our_server(args.photonflow, "cuda" if gpu else "cpu") if server == "ours" else stock_server(encoding) as found:
        # Asked for by name, a transport that does not work is an error, and not a quiet copy through the host.
        tesseract = found.with_encoding(gpu_transport="cuda_ipc" if encoding == "cuda_ipc" else "none")
        double = jax.jit(lambda x: apply_tesseract(tesseract, {"x": x})["y"])
        for size in args.sizes:
            x = jax.random.uniform(jax.random.key(size), (size,))
            if not (double(x) == 2 * x).all():
                sys.exit(f"wrong result for {size} elements")
            for _ in range(args.warmup):
                double(x).block_until_ready()
            times: list[float] = []
            while len(times) < args.calls or sum(times) < args.seconds:
                start = time.perf_counter()
                double(x).block_until_ready()
                times.append(time.perf_counter() - start)
            result["ms"][size] = 1e3 * statistics.median(times)
    return result


def measure(args: argparse.Namespace) -> dict[str, Any]:
    # The client and the server share a GPU, so neither JAX may take most of its memory at the start.
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    rounds: dict[str, list[dict[str, float]]] = {}
    last: dict[str, Any] = {"gpu": True}
    for _ in range(args.processes):
        for setup in SETUPS:
            encoding = setup.split()[1]
            if encoding not in args.encodings or (encoding == "cuda_ipc" and not last["gpu"]):
                continue
            command = [sys.executable, __file__, *sys.argv[1:], "--child", setup]
            done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(f"{setup} failed:\n{done.stderr}")
            last = json.loads(done.stdout.splitlines()[-1])
            if last["ms"]:
                rounds.setdefault(setup, []).append(last["ms"])
                print(f"{setup}: done", file=sys.stderr)
    if not last["gpu"] and "cuda_ipc" in args.encodings:
        print("cuda_ipc is skipped: JAX has no GPU", file=sys.stderr)
    return {
        "device": last["device"],
        "versions": {name: version(name) for name in ("jax", "tesseract-core", "tesseract-jax")},
        "processes": args.processes,
        "ms": {s: {n: statistics.median(r[str(n)] for r in rs) for n in args.sizes} for s, rs in rounds.items()},
    }


def print_table(result: dict[str, Any], sizes: list[int]) -> None:
    print(result["device"], *(f"{name} {number}" for name, number in result["versions"].items()), sep=", ")
    columns: dict[str, list[str]] = {"elements": [str(n) for n in sizes]}
    for setup, ms in result["ms"].items():
        columns[setup] = [f"{ms[n]:.3f}" for n in sizes]
        server, encoding = setup.split()
        if server == "ours":
            columns[f"{encoding} ratio"] = [f"{result['ms'][f'stock {encoding}'][n] / ms[n]:.2f}" for n in sizes]
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        print("".join(f"{cell:>16}" for cell in row))
    print("Times in ms. A ratio is the stock server's time over ours.")


def positive(text: str) -> int:
    if (n := int(float(text))) < 1:
        raise argparse.ArgumentTypeError(f"{text} is under 1")
    return n


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    encodings = ("base64", "binref", "cuda_ipc")
    binary = os.environ.get("PHOTONFLOW", str(HERE.parent / "build" / "photonflow"))
    parser.add_argument("--photonflow", default=binary, help="the binary")
    parser.add_argument("--sizes", type=positive, nargs="+", default=SIZES, help="elements, as in 1e3 1e6")
    parser.add_argument("--encodings", nargs="+", choices=encodings, default=encodings, help="those to time")
    parser.add_argument("--processes", type=positive, default=3, help="rounds of fresh processes")
    parser.add_argument("--warmup", type=int, default=2, help="untimed calls for each size, after the checked one")
    parser.add_argument("--calls", type=positive, default=15, help="fewest timed calls for each size")
    parser.add_argument("--seconds", type=float, default=0.5, help="least time for each size")
    parser.add_argument("--save", type=Path, help="write the result here, as JSON")
    parser.add_argument("--child", choices=SETUPS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(time_setup(args)))
        return
    result = measure(args)
    print_table(result, args.sizes)
    if args.save:
        args.save.write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
