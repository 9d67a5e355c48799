"""SpanAccumulator: entity F1, from sentences of tags or of spans."""

from typing import Self

from streamf1._base import methods
from streamf1._base.mergeable import Mergeable
from streamf1._inputs.settings import one_flag
from streamf1._spans.kind import SpanKind
from streamf1._spans.report import SpanReporter
from streamf1._spans.schemes import Tagset
from streamf1._types import ArrayLike, Label


class SpanAccumulator(Mergeable, kind=SpanKind):
    """Counts entities. One matches if its start, end and type all do. A sample is a sentence.

    The classes are the entity types. The score that papers give is `f1("micro")`.

    Parameters
    ----------
    scheme : {"IOB2", "IOB1", "IOE1", "IOE2", "IOBES", "BILOU"}
        A tag whose prefix is not in the scheme raises.
    strict : bool
        By default ill-formed entities are mended as in conlleval: a stray `I-` opens an entity.
        With `strict` they are dropped, on both sides.
    tags : sequence of str, or mapping, optional
        The tag of each integer id, such as a model's `id2label`. Ids and logits need it.
    ignore_index : int or str, optional
        Tokens with this true tag, such as the -100 of sub-words and padding, are removed before decoding.

    Examples
    --------
    >>> acc = SpanAccumulator().update([["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "O", "O"]])
    >>> acc.precision("micro"), acc.recall("micro"), acc.f1("classwise")
    (1.0, 0.5, {'LOC': 0.0, 'PER': 1.0})
    """

    _kind: SpanKind
    _REPORTER = SpanReporter

    labels = property(methods.labels)
    f1, fbeta, precision, recall = methods.f1, methods.fbeta, methods.precision, methods.recall

    def __init__(
        self, *, scheme: str = "IOB2", strict: bool = False, tags: ArrayLike = None, ignore_index: Label | None = None
    ) -> None:
        super().__init__(SpanKind(Tagset.of(scheme, tags, ignore_index), one_flag("strict", strict)))

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count sentences of tags or ids, and return this accumulator.

        They may be lists of lists, padded arrays or tensors, or columns of lists. `mask` has a flag for each
        token, or for each sentence, and what it hides is removed before decoding. `sample_weight` has one
        weight a sentence.
        """
        self._store.update(self._kind.by_tags, (y_true, y_pred), sample_weight, mask)
        return self

    def update_scores(
        self, y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """As `update`, from logits of shape (sentences, tokens, tags). Each token takes its first best tag."""
        self._store.update(self._kind.by_scores, (y_true, y_score), sample_weight, mask)
        return self

    def update_spans(
        self, y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, mask: ArrayLike = None
    ) -> Self:
        """Count each sentence's spans, as `(start, end, type)`, which may nest. A repeated one counts once.

        A span may also be a dict or an object with `start`, `end`, and `label` or else `type`.
        """
        self._store.update(self._kind.by_spans, (y_true, y_pred), sample_weight, mask)
        return self
