"""Run by ROOT's Python: FILE TOYS. Prints CLs at POI = 1 as JSON."""

import json
import sys
import time

import ROOT

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
file = ROOT.TFile.Open(sys.argv[1])
workspace, toys = file["combined"], int(sys.argv[2])
signal = workspace.obj("ModelConfig")
background, poi = signal.Clone("background"), signal.GetParametersOfInterest().first()
for model, value in ((signal, 1), (background, 0)):
    poi.setVal(value)
    model.SetSnapshot(ROOT.RooArgSet(poi))

statistic = ROOT.RooStats.ProfileLikelihoodTestStat(signal.GetPdf())
statistic.SetOneSided(True)
statistic.SetReuseNLL(True)
calculator = ROOT.RooStats.FrequentistCalculator(workspace.data("obsData"), background, signal)
calculator.GetTestStatSampler().SetTestStatistic(statistic)
calculator.GetTestStatSampler().SetGenerateBinned(True)
calculator.SetToys(toys, toys)
started = time.process_time()
result = calculator.GetHypoTest()
seconds = time.process_time() - started
result.SetBackgroundAsAlt(True)
print(json.dumps({"CLs": result.CLs(), "error": result.CLsError(), "seconds": seconds}))
