"""Processes that run a function as the ranks of a real gloo group. They start once, as importing torch is slow."""

import datetime
import multiprocessing
import os
import traceback
import uuid

import cloudpickle

PATIENCE = 240
FRAMEWORKS = ["lightning", "transformers.trainer", "sklearn.metrics", "numba"]  # Imported once, for all ranks.


def _serve(pipe):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)

    while job := cloudpickle.loads(pipe.recv_bytes()):
        work, address, rank, size = job
        try:
            timeout = datetime.timedelta(seconds=PATIENCE / 2)
            dist.init_process_group("gloo", init_method=address, rank=rank, world_size=size, timeout=timeout)
            answer = True, work(rank)
            dist.barrier()
        except Exception:
            answer = False, traceback.format_exc()
        if dist.is_initialized():
            dist.destroy_process_group()
        pipe.send_bytes(cloudpickle.dumps(answer))


class Ranks:
    def __init__(self, folder):
        self.folder, self.pipes, self.processes = folder, [], []
        multiprocessing.set_forkserver_preload(FRAMEWORKS)

    def __call__(self, size, work):
        """What `work(rank)` returns on each rank of a new default group."""
        context = multiprocessing.get_context("forkserver")
        while len(self.pipes) < size:
            ours, theirs = context.Pipe()
            self.pipes.append(ours)
            self.processes.append(context.Process(target=_serve, args=(theirs,), daemon=True))
            self.processes[-1].start()
            theirs.close()
        address = (self.folder / uuid.uuid4().hex).as_uri()
        for rank in range(size):
            self.pipes[rank].send_bytes(cloudpickle.dumps((work, address, rank, size)))
        if not all(pipe.poll(PATIENCE) for pipe in self.pipes[:size]):
            self.close()
            raise AssertionError("A rank hangs.")
        answers = [cloudpickle.loads(pipe.recv_bytes()) for pipe in self.pipes[:size]]
        assert all(ok for ok, _ in answers), "\n".join(text for ok, text in answers if not ok)
        return [result for _, result in answers]

    def close(self):
        for process in self.processes:
            process.kill()
            process.join()
        self.pipes, self.processes = [], []


def refusal(call):
    """The error that a call raises, for a rank to send back."""
    try:
        call()
    except (TypeError, ValueError) as error:
        return error
    return None
