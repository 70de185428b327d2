/* What the models that choose tilings share. */
#pragma once

#include <initializer_list>
#include <math.h>

/* The time of things that go on at once: the longest, and more if others come close to it. */
inline double overlapped(std::initializer_list<double> times)
{
    double total = 0;
    for (double time : times) total += time * time * time * time;
    return sqrt(sqrt(total));
}
