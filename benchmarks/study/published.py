"""The published study's figures: inter-pupil errors, with the failures in % where it gives them."""

from edge_align.benchmarks.study.plan import ALL_PICTURES

TEACHER = "dan"
Figures = dict[str, dict[int, tuple[float, float | None]]]

# By kind and number of pictures, on its 100 chosen faces of a domain.
ON_SUBSETS: dict[str, Figures] = {
    "pitch": {
        TEACHER: {0: (3.89, 0)},
        "lbf": {0: (25.5, 100), 150: (18.2, 76), 300: (16.5, 67), 450: (15.4, 60), ALL_PICTURES: (13.8, 52)},
        "ert": {0: (24.2, 100), 150: (18.1, 84), 300: (16.4, 81), 450: (13.7, 67), ALL_PICTURES: (13.4, 56)},
    },
    "lowlight": {
        TEACHER: {0: (4.01, 0)},
        "lbf": {0: (19.7, 100), 150: (15.4, 70), 300: (14.8, 66), 450: (14.2, 63), ALL_PICTURES: (13.6, 54)},
        "ert": {0: (19.8, 100), 150: (17.9, 77), 300: (17.5, 72), 450: (16.7, 67), ALL_PICTURES: (16.0, 59)},
    },
}

ON_FULL: Figures = {
    TEACHER: {0: (5.03, 1.2)},
    "lbf": {0: (8.2, 23.0), 150: (8.2, None), 300: (8.3, None), 450: (8.2, None), ALL_PICTURES: (8.4, 23.5)},
    "ert": {0: (8.0, 22.9), 150: (7.9, None), 300: (8.0, None), 450: (8.0, None), ALL_PICTURES: (8.2, 23.3)},
}

# On an i7-6700HQ, and on a Cortex-A9 at 792 MHz.
MILLISECONDS = {TEACHER: ("300", "1000"), "lbf": ("1-3", "3-8"), "ert": ("3-6", "3-8")}

HOW_THE_DATA_DIFFER = (
    "The published figures are for other pictures: 100 faces a domain, labelled by people and picked from a larger "
    "set, with strong backlight among the low light. Here low light is simulated, the steep pitch and shadow sets are "
    "model-labelled, and the base data is 2,012 of 300W's 3,148 faces. Compare the shares by which errors fall."
)
