"""A summary or plain statistics stand once they have been sent, whatever becomes of the rows.

Two of them, from before and after one edit, would give that row away.
"""

from disticl.errors import print_warning
from disticl.live import wire
from disticl.live.ledger import LedgerFile, Published
from disticl.live.site import Site

_NAMES = {"summaries": "summary is", "statistics": "statistics are"}


def standing(
    ledger: LedgerFile, kind: wire.Publication, terms: str, content: str, again: bool = False
) -> Published | None:
    """The one that was sent. The operator's word withdraws it, and so do other settings."""
    sent = ledger.published(kind)
    if sent and (sent.terms != terms or (again and sent.content != content)):
        ledger.withdraw(kind)
        return None
    if sent and sent.content != content:
        print_warning(
            f"the file has changed, and the earlier {_NAMES[kind]} still served; restart with "
            "--release-again to publish anew, which can give the changed rows away"
        )
    return sent


def summary_of(site: Site, ledger: LedgerFile) -> wire.Published:
    """Without the labels that `/info` no longer has, which a server would take for nonsense."""
    sent = ledger.published("summaries") or ledger.publish(
        "summaries", Published(site.terms, site.rows.content, site.published.model_dump_json())
    )
    summary, labels = wire.Published.model_validate_json(sent.message), set(site.info.labels)
    counts = {label: count for label, count in summary.label_counts.items() if label in labels}
    return summary.model_copy(update={"label_counts": counts})
