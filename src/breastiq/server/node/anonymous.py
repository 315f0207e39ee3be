"""What may be kept of a header."""

from hashlib import sha256

from breastiq.images import Header

_LONGEST_TEXT = 64


def digest(*parts: object) -> str:
    """A pseudonym that never leaves the data folder. A key would have to lie there too, so it has none."""
    return sha256(repr(parts).encode()).hexdigest()[:32]


def anonymous(header: Header, name: str) -> Header:
    """Without free text, and with digests for UIDs, which some systems build from a patient's ID."""
    visit = (header.station, header.accession, header.acquired and header.acquired.date())
    study = header.study_uid or (visit if header.accession else header.sop_uid or name)
    texts = {
        field: value[:_LONGEST_TEXT]
        for field, value in header
        if field in ("station", "accession", "view") and value
    }
    return header.anonymous().model_copy(
        update={
            **texts,
            "file": name,
            "acquired": header.acquired,
            "operator": None,
            "description": None,
            "reconstruction": None,
            "notes": (),
            "study_uid": digest(study),
            "sop_uid": digest(header.sop_uid or name),
            "source_uid": header.source_uid and digest(header.source_uid),
        }
    )


def view_key(header: Header) -> str:
    """Equal for an image and its re-sends."""
    return digest(header.study_uid, header.sop_uid, header.kind, header.label, header.acquired)
