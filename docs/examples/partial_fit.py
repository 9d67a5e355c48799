"""Score an online model on scikit-learn's digits: each batch tests the model, and then trains it."""

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier

from streamf1 import ConfusionAccumulator, SlidingWindow

images, digits = load_digits(return_X_y=True)
model = SGDClassifier(random_state=0).partial_fit(images[:100], digits[:100], classes=range(10))

overall, recent = ConfusionAccumulator(10), SlidingWindow(ConfusionAccumulator(10), batches=5)
for start in range(100, len(digits), 100):
    x, y = images[start : start + 100], digits[start : start + 100]
    pred = model.predict(x)
    overall.update(y, pred)
    recent.update(y, pred)
    model.partial_fit(x, y)
    print(f"macro F1 {overall.f1('macro'):.4f} on {overall.n_samples} rows, lately {recent.total().f1('macro'):.4f}")
