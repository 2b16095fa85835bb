"""The bootstrap filter of `particles` on stochastic volatility."""

import json
import sys

import numpy as np
import particles
from particles import state_space_models as models

from benchmarks.timing import best_time

given = json.load(sys.stdin)
model = models.Bootstrap(ssm=models.StochVol(mu=0.0, rho=0.9, sigma=0.3), data=np.array(given["y"]))
seconds = best_time(lambda: particles.SMC(fk=model, N=given["particles"], collect="off").run(), 3)
print(json.dumps({"seconds": seconds}))
