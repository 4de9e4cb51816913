"""The demo's data set: one planted case of each source, and classes with nothing wrong."""

from a2e2_mm.demo.drawing import Airfield, Airframe, Fleet

AIRFIELD = Airfield(
    fleets=(
        Fleet("Heron", (Airframe(34, 31, "white", "blue"),), 220, 90),
        Fleet("Egret", (Airframe(34, 31, "white", "blue"),), 220, 90),
        Fleet("Swift", (Airframe(31, 23, "red", "white"),), 35, 70),
        Fleet("Martin", (Airframe(27, 25.5, "red", "white"),), 35, 70),
        Fleet("Condor", (Airframe(33, 35, "yellow", "black"),), 240, 80),
        Fleet("Kiwi", (Airframe(27, 29, "yellow", "black"),), 5, 30),
        Fleet(
            "Gull",
            (Airframe(36, 26, "black", "white"), Airframe(27, 26, "green", "white")),
            220,
            100,
        ),
        Fleet("Tern", (Airframe(27, 26, "green", "white"),), 160, 70),
    ),
    gsds=(1.0, 1.0, 1.0, 0.9),
)

PLANTED = {
    "affinity": ("Heron", "Egret"),  # Drawn alike.
    "contested": ("Swift", "Martin"),  # Scarce, and only their shape differs.
    "collapsed": ("Kiwi",),  # Five training objects.
    "heterogeneity": ("Gull",),  # Two airframes, one of which is a Tern.
}
