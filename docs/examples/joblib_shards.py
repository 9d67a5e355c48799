"""Score a model on shards of scikit-learn's digits with joblib."""

from joblib import Parallel, delayed
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

from streamf1 import ConfusionAccumulator

images, digits = load_digits(return_X_y=True)
model = GaussianNB().fit(images[:1000], digits[:1000])


def count(images, digits):
    return ConfusionAccumulator().update(digits, model.predict(images))


shards = [slice(start, start + 200) for start in range(1000, len(digits), 200)]
total = sum(Parallel(n_jobs=2)(delayed(count)(images[rows], digits[rows]) for rows in shards))
print(f"macro F1 {total.f1('macro'):.4f} on {total.n_samples} rows")
