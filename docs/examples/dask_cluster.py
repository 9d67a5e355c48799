"""Score ten million made-up rows on a local Dask cluster of two workers."""

import dask.array as da
from distributed import Client, LocalCluster

from streamf1.integrations.dask import accumulate

row = da.arange(10_000_000, chunks=500_000)
y_true = row % 10
y_pred = da.where(row % 7 == 0, 0, y_true)

if __name__ == "__main__":
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_kwargs": no_dashboard}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        acc = accumulate(y_true, y_pred)
    print(f"macro F1 {acc.f1('macro'):.4f} on {acc.n_samples} rows")
