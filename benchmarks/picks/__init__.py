"""Do our picks gain more mAP than random picks, or picks by entropy, for as many labels?"""
