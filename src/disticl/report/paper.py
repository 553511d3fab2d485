"""Figures that the distributed ICL paper reports. They are its authors', not measured here."""

SETUP = "GPT-Neo-2.7B, a RoBERTa-large NLI encoder and the full data sets"

# Table 1: mean accuracy in percent, in the order of `disticl.config.names.PAPER_TASKS`.
TABLE_1 = {
    "zero_shot": (29.19, 24.70, 31.23, 73.95, 25.87, 67.60, 50.55),
    "proxy_only": (40.64, 28.43, 31.85, 70.40, 54.73, 84.65, 71.09),
    "singleton": (25.14, 24.03, 29.44, 50.00, 38.14, 50.60, 50.00),
    "social_learning": (36.03, 28.42, 29.25, 58.58, 46.03, 81.10, 71.37),
    "uniform": (32.94, 25.63, 26.60, 33.65, 43.00, 73.17, 63.20),
    "random": (32.82, 25.69, 27.72, 34.68, 42.46, 67.34, 65.37),
    "infinite": (43.26, 32.70, 34.80, 77.20, 62.67, 89.37, 91.40),
    "learned": (44.08, 31.54, 35.48, 80.44, 61.67, 88.52, 82.36),
}
