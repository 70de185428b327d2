/* What a few repeats of a measurement say. */
#pragma once

typedef struct {
    int count;
    double mean;      /* NaN if there are no values */
    double deviation; /* the sample's; NaN with fewer than two */
    double margin;    /* half of the mean's 95% confidence interval, by Student's t; likewise */
} sample_summary;

/* Values that are NaN are left out. */
sample_summary statistics_summarise(const double *values, int count);
