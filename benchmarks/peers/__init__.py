"""Our models beside Flower, SetFit and TF-IDF, on the same sites and test rows."""
