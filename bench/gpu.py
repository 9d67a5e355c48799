"""Times an update, and a training step with one, on a CUDA device: `python -m bench.gpu`."""

import statistics
import time

import torch
from torchmetrics.classification import MulticlassF1Score

from streamf1 import ConfusionAccumulator
from streamf1.integrations.lightning import F1Metric
from streamf1.integrations.torch import DeviceCounter


def microseconds(contenders, calls=30, rounds=9):
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / calls * 1e6)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def race(rows, classes, dtype, step):
    torch.manual_seed(0)
    layers = torch.nn.Linear(1024, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, classes)
    model = torch.nn.Sequential(*layers).to("cuda", dtype)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    inputs = torch.randn(rows, 1024, device="cuda", dtype=dtype)
    fixed = model(inputs).detach()
    true = torch.where(torch.rand(rows, device="cuda") < 0.8, fixed.argmax(1), 0)

    def logits():
        if not step:
            return fixed
        optimizer.zero_grad()
        output = model(inputs)
        torch.nn.functional.cross_entropy(output, true).backward()
        optimizer.step()
        return output.detach()

    ours, theirs = ConfusionAccumulator(classes), MulticlassF1Score(classes, average="macro").cuda()
    assert abs(ours.update_scores(true, fixed).f1("macro") - theirs(fixed, true).item()) < 1e-5
    counter = DeviceCounter(classes, matrix=classes <= 1000).cuda()
    metric = F1Metric(average="macro", prototype=counter.read(), on_device=True).cuda()
    assert counter.update_scores(true, fixed).read().f1("macro") == ours.f1("macro")
    contenders = {"no metric": logits}
    contenders["ConfusionAccumulator"] = lambda: ours.update_scores(true, logits())
    contenders["DeviceCounter"] = lambda: counter.update_scores(true, logits())
    contenders["F1Metric(on_device=True)"] = lambda: metric.update(logits(), true)
    contenders["TorchMetrics"] = lambda: theirs.update(logits(), true)
    work = f"{'a training step' if step else 'an update'}, {rows:,} x {classes:,} {str(dtype).removeprefix('torch.')}"
    times = microseconds(contenders)
    share = (times["DeviceCounter"] - times["no metric"]) / (times["TorchMetrics"] - times["no metric"])
    target = f" (target 0.33{'' if share <= 1 / 3 else ', MISSED'})" if step else ""
    each = "; ".join(f"{name} {time:,.0f} µs" for name, time in times.items())
    print(f"| {work} | {each} | DeviceCounter adds {share:.2f} of what TorchMetrics adds{target} |")


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), torch.__version__)
    for step in (False, True):
        race(256, 10, torch.float32, step)
        race(1024, 1000, torch.float32, step)
        race(4096, 32_000, torch.bfloat16, step)
