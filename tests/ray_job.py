"""Label a data set on a Ray cluster of two workers, and kill one of them midway."""

import fcntl
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path

_SET_FLAGS, _UP = 0x8914, 0x1

if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This must run in a network namespace that has only loopback.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))

    import ray

    from kpt import BatchLabeller

    folder = Path(sys.argv[1])

    class Mortal(BatchLabeller):
        def __init__(self, classifier):
            super().__init__(classifier)
            (folder / f"worker-{os.getpid()}").touch()

        def __call__(self, batch):
            if 200 in batch["id"].to_pylist() and not (folder / "killed").exists():
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    ray.init(
        num_cpus=3, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1"
    )
    texts = json.loads((folder / "texts.json").read_text())
    rows = ray.data.from_items(
        [{"id": i, "text": text} for i, text in enumerate(texts)], override_num_blocks=10
    )
    labelled = rows.map_batches(
        Mortal,
        fn_constructor_args=[folder / "saved"],
        batch_format="pyarrow",
        batch_size=40,
        compute=ray.data.ActorPoolStrategy(size=2),
    )
    (folder / "labelled.json").write_text(json.dumps(labelled.take_all()))
