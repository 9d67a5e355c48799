"""Steps of a small Keras model on made-up data, on the back end that KERAS_BACKEND names. It prints JSON."""

import json
import statistics
import time

import keras
import numpy as np

from streamf1.integrations.keras import F1

STEPS, BATCH, FEATURES = 30, 256, 256
TASKS = {
    "10 classes": (10, None, False),
    "10 classes, weighted": (10, None, True),
    "1,000 classes": (1000, None, False),
    "40 labels": (40, 0.5, False),
}


class Stopwatch(keras.callbacks.Callback):
    """Leaves out what `fit` does before the first step. Keras has read the last result when an epoch ends."""

    def on_train_batch_begin(self, batch, logs=None):
        if batch == 0:
            self.start = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds = time.perf_counter() - self.start


def seconds_a_step(classes, threshold, is_weighted):
    rng, rows = np.random.default_rng(0), STEPS * BATCH
    x, weights = rng.random((rows, FEATURES), np.float32), rng.random(rows, np.float32) if is_weighted else None
    y = rng.random((rows, classes)) < 0.1 if threshold else np.eye(classes)[rng.integers(0, classes, rows)]
    activation, loss = ("sigmoid", "binary_crossentropy") if threshold else ("softmax", "categorical_crossentropy")
    metrics = {
        "streamf1": F1(classes, average="macro", threshold=threshold),
        "Keras' F1Score": keras.metrics.F1Score("macro", threshold),
    }
    models, times, stopwatch = {}, {name: [] for name in metrics}, Stopwatch()
    for name, metric in metrics.items():
        layers = [keras.Input((FEATURES,)), keras.layers.Dense(256, "relu"), keras.layers.Dense(classes, activation)]
        models[name] = keras.Sequential(layers)
        models[name].compile("adam", loss, weighted_metrics=[metric])
    for _ in range(6):
        for name, model in models.items():
            model.fit(x, y.astype(np.float32), BATCH, verbose=0, callbacks=[stopwatch], sample_weight=weights)
            times[name].append(stopwatch.seconds / STEPS)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}  # The first round compiles.


if __name__ == "__main__":
    print(json.dumps({task: seconds_a_step(*options) for task, options in TASKS.items()}))
