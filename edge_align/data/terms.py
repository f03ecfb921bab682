"""The terms that model cards carry."""

TERMS_300W = (
    "For non-commercial research only: it learnt from 300W's points "
    "(iBUG group, Imperial College London; Sagonas et al.), which carry those terms."
)
TERMS_AFLW = (
    "For non-commercial research only: it learnt from AFLW (Koestinger et al.) and its labels, which carry those terms."
)
UNSTATED_TERMS = "The terms of its training data apply to it."
