#!/bin/sh
# From the gg → ZZ amplitude to an expected limit on κ_t − 1. Needs the extra `hadronic`.
# Run as: sh examples/kappa_t.sh FOLDER
set -eu
mkdir -p "$1"
cd "$1"

# The three terms of |M|² in dkappa_t = κ_t − 1, each to 1e-6 of the total.
treelevel amp train ggzz --set terms=true --tolerance 1e-6 -o kappa_t.tlm

treelevel generate kappa_t.tlm --events 500000 --seed 0 --scale sqrt_s/2 --rapidity-max 2.5 -o zz.lhe.gz
treelevel eft inspect zz.lhe.gz
treelevel eft train zz.lhe.gz -o ratio.tlm

# The Z bosons are not decayed: 3000/fb times B(ZZ → 4ℓ) = 0.0045 is 13.6/fb.
treelevel eft limits ratio.tlm zz.lhe.gz --lumi 13.6 -o limits
