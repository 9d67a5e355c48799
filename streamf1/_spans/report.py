"""What a SpanAccumulator adds to the standard report: how many entities were counted, matched and ill-formed."""

import dataclasses

from streamf1._report import Addition, Report, Section
from streamf1._report.reporter import Reporter
from streamf1._report.section import amount_text
from streamf1._scores.table import Scope
from streamf1._spans.kind import SpanKind
from streamf1._state.outcomes import by_label
from streamf1._state.tables import Table
from streamf1._state.tally import Tally


class SpanReporter(Reporter):
    kind: SpanKind
    reported = "f1_micro", "f1_macro", "f1_weighted", "precision_micro", "recall_micro"
    main = "f1_micro"

    def report(self, tally: Tally, scope: Scope) -> Report:
        scheme, strict = self.kind.tagset.scheme.name, self.kind.strict
        totals, (types, by_type) = self.kind.totals(tally), by_label(tally.tables[1])
        tp, fp, fn, _ = (counts.sum().item() for counts in totals.averaged(scope.labels))
        if scope.labels is not None:
            by_type = by_type[:, totals.picked(scope.labels).find(types.column) >= 0]
        ill_true, ill_pred = by_type[:2].sum(1).tolist()
        fate = "dropped" if strict else "mended"
        lines = {"counted": (tp + fn, tp + fp), "matched": (tp, tp), f"ill-formed, {fate}": (ill_true, ill_pred)}
        rows: list[tuple[str, ...]] = [(title, *map(amount_text, counts)) for title, counts in lines.items()]
        details = {
            "scheme": scheme,
            "strict": strict,
            "entities": {"true": tp + fn, "predicted": tp + fp, "matched": tp},
            "ill_formed": {"true": ill_true, "predicted": ill_pred, "treatment": fate},
        }
        table = Section(f"Entities, read as {scheme}", ("entities", "true", "predicted"), rows, [])
        report, warnings = super().report(tally, scope), []
        if ill_true * 2 > tp + fn + ill_true * strict:
            warnings.append(
                f"Most true entities are ill-formed as {scheme}, and were {fate}. "
                "If the tags follow another scheme, name it. If they are sub-words, keep one for each word."
            )
        addition = Addition((table,), details=details)
        return dataclasses.replace(report, addition=addition, warnings=(*report.warnings, *warnings))

    def outcomes(self, tally: Tally) -> Table:
        return tally.tables[0]
