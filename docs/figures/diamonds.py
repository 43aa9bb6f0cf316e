"""Draw the README's figure: python docs/figures/diamonds.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import quantrecal as qr

train, calibration, test = qr.datasets.split_diamonds(0)
model = qr.recalibrate(qr.datasets.fit_diamonds_glm(train), calibration, "price")
diagnosis = qr.diagnose(model, test, "price")

figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.3), layout="constrained")
diagnosis.plot.coverage("clarity", ax=left).set_title("Coverage", loc="left")
diagnosis.plot.bias("carat", ax=right).set_title("Bias", loc="left")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=120)
