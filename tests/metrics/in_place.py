"""A pytest plugin that puts our functions in the place of scikit-learn's, before its own tests import them."""

import sklearn.metrics

import streamf1.metrics
from tests.metrics.names import FUNCTIONS


def pytest_configure():
    for name in FUNCTIONS:
        setattr(sklearn.metrics, name, getattr(streamf1.metrics, name))


def pytest_collection_modifyitems(items):
    assert all(module.f1_score is streamf1.metrics.f1_score for module in {item.module for item in items})
