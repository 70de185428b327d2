#include "base/statistics.h"

#include <math.h>

/* P(|t| < sqrt(freedom) tan(angle)). For whole degrees of freedom it is a finite series. */
static double student_probability(double angle, int freedom)
{
    int odd = freedom % 2;
    double c = cos(angle), term = odd ? c : 1, sum = 0;
    for (int power = odd; power < freedom - 1; power += 2) {
        sum += term;
        term *= c * c * (power + 1) / (power + 2);
    }
    return odd ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum;
}

static double student_limit(double probability, int freedom)
{
    double low = 0, high = M_PI_2;
    for (int halvings = 0; halvings < 52; halvings++) {
        double middle = (low + high) / 2;
        *(student_probability(middle, freedom) < probability ? &low : &high) = middle;
    }
    return sqrt(freedom) * tan(low);
}

sample_summary statistics_summarise(const double *values, int count)
{
    int n = 0;
    double mean = 0, squares = 0;
    for (int i = 0; i < count; i++) {
        if (isnan(values[i])) continue;
        double before = values[i] - mean;
        mean += before / ++n;
        squares += before * (values[i] - mean);
    }
    if (n < 2) return (sample_summary){n, n ? mean : NAN, NAN, NAN};
    double deviation = sqrt(squares / (n - 1));
    return (sample_summary){n, mean, deviation, student_limit(0.95, n - 1) * deviation / sqrt(n)};
}
