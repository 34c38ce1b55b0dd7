"""The default search's tuned numbers, each with what it trades. None of them is in the user's units."""

# The baseline. Larger handicaps keep the median more often, and miss more levels and breaks.
HANDICAP = 1.3  # on an edit that follows the series, such as its running median or its usual cycle
LEVEL_HANDICAP = 2.0  # on another level, such as zero, which may be evidence for something else
DRAW_HANDICAP = 6.0  # on one draw of a Background, whose own events blur the sample's
FAR = 3  # in a feature's spread: an edit beyond this is far from the data
AWAY = 0.25  # what moving the output away from zero counts for, beside moving it back
UNDONE = 0.6  # of the prediction: an edit that undoes this much will do
AS_MUCH = 0.85  # of what the default undoes: an edit that undoes less would hide evidence
WINDOW = 0.25  # of the series: a running median takes out events of up to half that length
REPEATS = 0.3  # the autocorrelation from which a usual cycle is worth a row
FITS = 0.75  # of the median's misfit: a cycle that leaves more is chance
STILL = 0.33  # of its usual step: a series pauses where its steps are smaller
RELATED = 0.1  # of a feature's variance: if the others leave less unexplained, their prediction is worth a row
OFF_CENTRE = 0.08  # of a feature's swings: a smaller level is not worth a row

# Features. More groups tell many features apart sooner, at two rows each.
GROUPS, MOST_GROUPS = 40, 120

# What. Lower bars name more aspects, and call more plain events a rhythm or a level.
BAND = 0.75  # in octaves
LEAST_PERIODS = 2.5  # that make a rhythm
LEADING, MOST_LEADING = 0.3, 4  # the features that are split into parts: by their share of the largest, and in all
NEIGHBOUR = 0.25  # of a band's share, at which the next band joins it
REASON, NAMED = 0.15, 0.6  # of a feature's share: for one part to count, and for all that count together
NARROW, PROMINENT = 0.85, 8  # a rhythm has that much of its energy at its period, or a peak that many times the rest
FINE = 8  # steps: noise has a shorter period
SPARSE = 0.47  # median over root mean square, under which a series is pulses on a quiet level

# Where. More pairs and slots sharpen the strips, and cost rows and time.
FIRST_PAIRS, LATER_PAIRS = 18, 14
PAIRS_PER_RUN = 12  # before an answer may count as settled
SETTLED = 0.9  # the overlap of two rounds' masks that ends the search
FINE_RUN, PLAIN = 16, 0.04  # a lone run of so many slots needs no second round, if the regression has less noise
EXACT = 1e-3  # the regression's noise, under which the model adds its cells up
SLOTS, MOST_SLOTS = 96, 600
LONGEST_BLOCK = 4  # in slots
EXPLORATION = 0.7  # in standard errors, when outlines are drawn from the posterior

# The prior: a cell's share is its difference from the baseline times a slope, which is alike in nearby cells.
LENGTH = 4.0  # in steps, over which slopes are alike
JUMP = 0.5  # the steps that a jump in the values counts for, for each usual step of its height
UNSIGNED, ROUGH, SHARED = 0.5, 0.2, 0.4  # slopes that ignore the sign; of one cell; of a whole feature
SAME_TIME = 0.4  # the power by which evidence in other features at a step raises its variance
FLOOR = 0.02  # the variance that is left far from any evidence, so that more can still be found

# The outline. Higher prices give fewer, tighter strips, and lose the ends of events.
PRICE, EDGE = 0.25, 0.6  # of a cell and of a strip's end, in mean shares of the evidence
LEAST_PRICE, MOST_PRICE = 0.1, 0.35  # of a cell of values, in a quiet feature and in a noisy one
STANDS_OUT = 3  # times the usual share
BENEFIT = 0.3  # of the doubt, in standard errors
HELD = 0.85  # of the evidence: it is wide where the listed strips hold less
WIDER = 0.05  # of a cell's mean share: wide strips take all that they can, if the cells that this adds hold so much
FAINT = 0.15  # of the strongest strip: a weaker one only counts in its feature's total
MOST_STRIPS = 8
CELL_EDGE = 0.2  # of the usual price of an end, in a mask of cells
THIN = 0.25  # of the strongest strip's share of a cell: ordinary movement has less
ESTIMATED = 0.1  # the relative error of the search's estimates, when they are held against sampled Shapley values

# The check. Higher bars doubt more answers, good ones too.
ENOUGH = 0.2  # of the way, that the strips must carry and undo
STANDING = 2.0  # log-odds: a class that keeps this much without the strips still stands
