"""Figures and self-contained HTML reports."""

from typing import TYPE_CHECKING

from breastiq.base.lazy import lazy_exports

if TYPE_CHECKING:
    from breastiq.report.catalogue import result_page as result_page
    from breastiq.report.catalogue import show as show
    from breastiq.report.folder import write_result as write_result

__getattr__, __dir__ = lazy_exports(
    __name__, {"folder": ["write_result"], "catalogue": ["result_page", "show"]}
)
