#include "cli/eval_report.h"

#include "base/chart.h"
#include "base/file.h"
#include "cli/eval_charts.h"
#include "data/folder.h"
#include "tasks/detect_json.h"
#include "tasks/draw.h"

#include <inttypes.h>
#include <unistd.h>

typedef struct {
    const eval_report *report;
    mistakes mistakes;
    arena *memory;
    int drawn;
    error *err;
} writer;

/* A spreadsheet would run a field that starts like a formula. */
static void print_csv_text(FILE *to, const char *text)
{
    fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", to);
    for (; *text; text++) fputs(*text == '"' ? "\"\"" : (char[]){*text, '\0'}, to);
    fputc('"', to);
}

static bool print_curves(FILE *to, const writer *w)
{
    const eval_report *r = w->report;
    fputs("class_id,name,x,precision_at_recall_x,precision_above_x,recall_above_x,f1_above_x\n",
          to);
    for (int c = 0; c <= r->score.class_count; c++)
        for (int i = 0; r->curves[c].truths && i < CURVE_POINTS; i++) {
            hit_rates at = curve_rates(&r->curves[c], i);
            if (c < r->score.class_count) fprintf(to, "%d", c);
            fputc(',', to);
            print_csv_text(to, c < r->score.class_count ? r->names[c] : "all");
            fprintf(to, ",%.2f,%.6f,%.6f,%.6f,%.6f\n", curve_position(i),
                    r->curves[c].precisions[i], at.precision, at.recall, at.f1);
        }
    return true;
}

static bool print_confusions(FILE *to, const writer *w)
{
    fputs("true,found,count\n", to);
    for (size_t i = 0; i < w->mistakes.confusion_count; i++) {
        const confusion *c = &w->mistakes.confusions[i];
        if (c->true_class != MATCH_NOTHING) print_csv_text(to, w->report->names[c->true_class]);
        fputc(',', to);
        if (c->found_class != MATCH_NOTHING) print_csv_text(to, w->report->names[c->found_class]);
        fprintf(to, ",%" PRId64 "\n", c->count);
    }
    return true;
}

static bool print_images(FILE *to, const writer *w)
{
    const dataset *set = w->report->review->set;
    fputs("image,right,wrong,missed\n", to);
    for (const image_tally *t = w->mistakes.images; t < w->mistakes.images + set->count; t++) {
        print_csv_text(to, set->items[t->index].path);
        fprintf(to, ",%d,%d,%d\n", t->right, t->wrong, t->missed);
    }
    return true;
}

static void print_class_metrics(FILE *to, const eval_report *r, int c, const class_score *s)
{
    int best = curve_best_threshold(&r->curves[c]);
    fprintf(to,
            "\"boxes\": %" PRId64 ", \"darknet_ap\": %.9f, \"best_threshold\": %.2f, "
            "\"best_f1\": %.9f, \"coco\": {",
            s->truths, s->average_precision, curve_position(best),
            curve_rates(&r->curves[c], best).f1);
    for (int m = 0; m < COCO_METRICS; m++)
        fprintf(to, "%s\"%s\": %.9f", m ? ", " : "", coco_metric_names[m],
                r->review->coco[c].values[m]);
    fputc('}', to);
}

static bool print_metrics(FILE *to, const writer *w)
{
    const eval_report *r = w->report;
    fprintf(to, "{\"images\": %d, \"iou\": %g, \"threshold\": %g, ", r->review->set->count,
            r->score.rule.iou, r->score.rule.threshold);
    print_class_metrics(to, r, r->score.class_count, &r->score.all);
    fputs(", \"classes\": [", to);
    for (int c = 0; c < r->score.class_count; c++) {
        fputs(c ? ",\n {\"name\": " : "\n {\"name\": ", to);
        if (!detect_json_write_string(to, r->names[c])) return error_set(w->err, "out of memory");
        fputs(", ", to);
        print_class_metrics(to, r, c, &r->score.classes[c]);
        fputc('}', to);
    }
    fputs("\n]}\n", to);
    return true;
}

static bool print_curves_chart(FILE *to, const writer *w)
{
    return eval_chart_curves(to, w->report, w->memory, w->err);
}

static bool print_confusions_chart(FILE *to, const writer *w)
{
    return eval_chart_confusions(to, w->report, &w->mistakes, w->memory, w->err);
}

#define PICTURE_NAME "worst-%02d.jpg"

static bool print_page(FILE *to, const writer *w)
{
    const eval_report *r = w->report;
    const dataset *set = r->review->set;
    fputs("<!doctype html><meta charset='utf-8'><title>Evaluation</title><style>"
          "body{font:15px sans-serif;color:#222;max-width:980px;margin:2em auto;padding:0 1em}"
          "img{max-width:100%}figure{margin:0 0 2em}th,td{padding:2px 8px;text-align:right}"
          "figcaption,h1{overflow-wrap:anywhere}</style>\n<h1>",
          to);
    chart_print_text(to, set->path);
    fprintf(to, "</h1>\n<p>%d images with %" PRId64 " boxes. COCO's metrics:</p>\n<table><tr>",
            set->count, r->score.all.truths);
    for (int m = 0; m < COCO_METRICS; m++) fprintf(to, "<th>%s", coco_metric_names[m]);
    fputs("<tr>", to);
    for (int m = 0; m < COCO_METRICS; m++) {
        double value = r->review->coco[r->score.class_count].values[m];
        fprintf(to, value < 0 ? "<td>none" : "<td>%.4f", value);
    }
    fprintf(to,
            "</table>\n<h2>Curves at an overlap of %g</h2>\n<img src='curves.svg' alt='curves'>\n"
            "<h2>Confusion at a threshold of %g</h2>\n<img src='confusion.svg' alt='confusion'>\n"
            "<h2>The worst images</h2>\n"
            "<p>Green boxes are right, red ones wrong, and yellow ones were missed.</p>\n",
            r->score.rule.iou, r->score.rule.threshold);
    for (int i = 0; i < w->drawn; i++) {
        const image_tally *t = &w->mistakes.images[i];
        fprintf(to, "<figure><img src='" PICTURE_NAME "' alt='boxes'><figcaption>", i + 1);
        chart_print_text(to, set->items[t->index].path);
        fprintf(to, ": %d right, %d wrong, %d missed</figcaption></figure>\n", t->right, t->wrong,
                t->missed);
    }
    if (!w->drawn) fputs("<p>None is drawn.</p>\n", to);
    return true;
}

/* So that the captions leave something of a small image to see. */
static bool enlarge(image *im, error *err)
{
    enum { WANTED_SIDE = 960 };
    image small = *im;
    int factor = WANTED_SIDE / MAX(small.width, small.height);
    if (factor < 2) return true;
    bool created = image_create(im, factor * small.width, factor * small.height, err);
    for (int y = 0; created && y < im->height; y++)
        for (int x = 0; x < im->width; x++)
            memcpy(image_pixel(im, x, y), image_pixel(&small, x / factor, y / factor),
                   IMAGE_PIXEL_BYTES);
    image_free(&small);
    return created;
}

static bool draw_image(const writer *w, int index, const char *path)
{
    const eval_report *r = w->report;
    arena scratch = {0};
    match_list matches;
    image im = {0};
    bool drawn = review_match(&matches, &scratch, r->review, index, r->score.rule, w->err) &&
                 image_read(&im, r->review->set->items[index].path, 3, w->err) &&
                 enlarge(&im, w->err);
    if (drawn) draw_matches(&im, matches, r->names);
    drawn = drawn && image_write(&im, path, w->err);
    image_free(&im);
    arena_free(&scratch);
    return drawn;
}

/* An earlier report's further pictures go, or they would pass for this one's. */
static bool draw_worst(writer *w)
{
    const eval_report *r = w->report;
    for (int i = 0;; i++) {
        const char *path = arena_format(w->memory, w->err, "%s/" PICTURE_NAME, r->folder, i + 1);
        if (!path) return false;
        const image_tally *t =
            i < MIN(r->pictures, r->review->set->count) ? &w->mistakes.images[i] : NULL;
        if (t && t->wrong + t->missed > 0) {
            if (!draw_image(w, t->index, path)) return false;
            w->drawn++;
        } else if (unlink(path) != 0) {
            return true;
        }
    }
}

bool eval_report_write(const eval_report *report, arena *a, error *err)
{
    static const struct {
        const char *name;
        bool (*print)(FILE *to, const writer *w);
    } files[] = {
        {"metrics.json", print_metrics},
        {"curves.csv", print_curves},
        {"curves.svg", print_curves_chart},
        {"confusion.csv", print_confusions},
        {"confusion.svg", print_confusions_chart},
        {"images.csv", print_images},
        {EVAL_REPORT_PAGE, print_page},
    };
    writer w = {report, .memory = a, .err = err};
    bool sound = review_find_mistakes(&w.mistakes, a, report->review, report->score.rule, err) &&
                 draw_worst(&w);
    for (int i = 0; sound && i < COUNT_OF(files); i++) {
        new_file file = {0};
        const char *path = folder_join(a, report->folder, files[i].name, err);
        sound = path && file_begin(&file, path, err) && files[i].print(file.stream, &w) &&
                file_commit(&file, err);
        file_abandon(&file);
    }
    return sound;
}
