import pytest

from tests.integrations.ranks import Ranks


@pytest.fixture(scope="session")
def ranks(tmp_path_factory):
    pool = Ranks(tmp_path_factory.mktemp("rendezvous"))
    yield pool
    pool.close()


@pytest.fixture
def nccl(tmp_path, monkeypatch):
    """A default group of one rank, on the GPU."""
    import torch
    import torch.distributed as dist

    if not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    for name, value in {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}.items():
        monkeypatch.setenv(name, value)
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", init_method=(tmp_path / "rendezvous").as_uri(), rank=0, world_size=1)
    yield
    if dist.is_initialized():
        dist.destroy_process_group()


@pytest.fixture(params=[1, 2], ids=["one process", "ddp"])
def on_each_rank(request, ranks):
    return lambda work: [work(0)] if request.param == 1 else ranks(2, work)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return request.param
