#include "jobs/report/html.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/object.h"
#include "serialization/utf8.h"

static const char *replacement_for(const char *character, size_t length) {
    static const char *const entities[] = {
        ['"'] = "&quot;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;",
    };
    unsigned char byte = (unsigned char)*character;
    if (!length || (byte < ' ' && byte != '\n' && byte != '\t'))
        return "\ufffd";
    return byte < SHEAF_COUNT(entities) ? entities[byte] : NULL;
}

void sheaf_html_write(sheaf_text *page, const char *bytes, size_t size) {
    for (size_t i = 0; i < size;) {
        size_t length = sheaf_utf8_length(bytes + i, size - i);
        const char *replacement = replacement_for(bytes + i, length);
        if (replacement)
            sheaf_text_put(page, replacement);
        else
            sheaf_text_write(page, bytes + i, length);
        i += length ? length : 1;
    }
}

void sheaf_html_put(sheaf_text *page, const char *string) {
    sheaf_html_write(page, string, strlen(string));
}

const char *const sheaf_style_rules[] = {
    ":root{color-scheme:light dark;--page:#f6f5f1;--card:#fff;--ink:#1e2227;--soft:#5f6670;"
    "--rule:#e4e2db;--warning:#a8321c}",
    "@media(prefers-color-scheme:dark){:root{--page:#131518;--card:#1c1f24;--ink:#e8e9eb;"
    "--soft:#9da4ae;--rule:#30353c;--warning:#ff9c85}}",
    ".c0{--c:#3b7dd8}.c1{--c:#e8832a}.c2{--c:#2a9d78}.c3{--c:#d9534f}.c4{--c:#9270ca}"
    ".c5{--c:#d4b12f}.c6{--c:#3bb5cf}.c7{--c:#dd78b3}.c8{--c:#9a7253}.c9{--c:#86909c}"
    ".c10{--c:#a3c4f0}.c11{--c:#f6c391}.c12{--c:#97d6bd}.c13{--c:#f0aaa7}.c14{--c:#cbb9e8}"
    ".c15{--c:#8a8f2a}.c16{--c:#226f80}.c17{--c:#963c70}.c18{--c:#d2b8a3}.c19{--c:#4f5864}",

    "*{box-sizing:border-box;margin:0}",
    "body{max-width:1120px;margin:auto;padding:clamp(14px,4vw,44px);background:var(--page);"
    "color:var(--ink);font:15px/1.5 system-ui,sans-serif;font-variant-numeric:tabular-nums;"
    "overflow-wrap:anywhere}",
    "h1{font-size:clamp(22px,5vw,30px);line-height:1.2;letter-spacing:-.01em}",
    "h2{font-size:19px;margin:40px 0 12px}",
    "h3{font-size:15px;margin-right:auto}",
    "header p,section>p,footer{color:var(--soft);margin:6px 0 14px}",
    "footer{margin-top:36px;font-size:13px}",
    ".note,.warning{font-size:13px;color:var(--soft);margin-top:8px}",
    ".warning{color:var(--warning)}",
    "pre{font:13px/1.45 ui-monospace,monospace;margin-top:10px;max-height:80vh;overflow:auto}",
    ".folded{white-space:pre-wrap}",

    "figure,.tiles div{min-width:0;padding:14px 16px;background:var(--card);"
    "border:1px solid var(--rule);border-radius:10px;break-inside:avoid}",
    ".tiles,.cards{display:flex;flex-wrap:wrap;gap:12px}",
    ".tiles{margin:22px 0 12px}",
    ".tiles div{flex:130px;min-width:min-content}",
    ".tiles dt{color:var(--soft);font-size:13px}",
    ".tiles dd{font-size:25px;font-weight:600;line-height:1.3;white-space:nowrap}",
    ".tiles "
    "small{display:block;color:var(--soft);font-size:12px;font-weight:400;white-space:normal}",
    ".cards figure{flex:360px}",
    ".cards.small{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,300px),1fr))"
    "}",
    "figcaption{display:flex;flex-wrap:wrap;align-items:baseline;gap:2px 14px}",
    ".key{font-size:13px;color:var(--soft)}",
    ".key b,b.key{color:var(--ink);font-weight:600}",
    ".key::before{content:'';display:inline-block;width:9px;height:9px;margin-right:5px;"
    "border-radius:3px;background:var(--c)}",

    ".plot{position:relative;height:200px;margin:22px 14px 26px 48px;font-size:11px;"
    "color:var(--soft);white-space:nowrap}",
    ".small .plot{height:130px}",
    ".plot svg,.readouts{position:absolute;inset:0;width:100%;height:100%;overflow:visible}",
    ".y{position:absolute;width:100%;border-top:1px solid var(--rule)}",
    ".y span{position:absolute;right:100%;padding-right:7px;transform:translateY(-55%)}",
    ".x{position:absolute;top:100%;padding-top:6px;transform:translateX(-50%)}",
    "path{fill:none;stroke:var(--c);stroke-width:2;stroke-linecap:round;stroke-linejoin:round;"
    "vector-effect:non-scaling-stroke}",
    ".baseline path{stroke-width:1;stroke-dasharray:5 4}.baseline .dots{display:none}",
    ".dots{stroke-width:6}",
    ".range{fill:var(--c);stroke-width:1;opacity:.22}",
    ".readouts{display:flex}",
    ".readouts div:hover{background:#8882}",
    ".readouts p{display:none;position:absolute;right:0;bottom:100%;padding:0 0 2px 8px;"
    "font-size:13px;background:var(--card)}",
    ".readouts div:hover p{display:block}",
    ".readouts b{margin-left:8px}",

    ".rows{list-style:none;padding:0;margin-top:12px;font-size:13px}",
    ".rows li{display:grid;grid-template-columns:var(--names,28%) 1fr 4.6em;gap:8px;"
    "align-items:center;padding:1px 0;break-inside:avoid}",
    ".rows.many{columns:300px;column-gap:36px;column-rule:1px solid var(--rule)}",
    ".rows.numbered{--names:3.6em}",
    ".rows bdi{overflow:hidden;text-overflow:ellipsis;white-space:nowrap}",
    ".rows li>:last-child{text-align:right;color:var(--soft);white-space:nowrap}",
    ".bar{display:flex;height:12px;border-radius:3px;overflow:hidden;background:var(--rule)}",
    ".bar i{background:var(--c)}",
    "table{width:100%;border-collapse:collapse;margin-top:8px;font-size:14px}",
    "th,td{padding:5px 0;border-top:1px solid var(--rule);font-weight:400;text-align:left}",
    "td{padding-left:12px;text-align:right}",
    ".wide{overflow:auto}",
    ".classes{font-size:12px;white-space:nowrap}",
    ".classes th{padding:3px 6px;color:var(--soft);max-width:9em;overflow:hidden;"
    "text-overflow:ellipsis}",
    ".classes td{padding:3px 6px}",
    ".classes tr:first-child th{border:0;text-align:right}",
    ".matrix td{background:color-mix(in srgb,var(--c) var(--share),transparent)}",
    "@media print{*{print-color-adjust:exact}pre{max-height:none}}",
    NULL,
};

enum {
    USUAL_DIGITS = 4
};

/* Puts commas between thousands, and a point in place of whatever the locale has. */
static sheaf_figure punctuate(const char *printed, const char *suffix) {
    sheaf_figure figure;
    char *next = figure.text;
    if (*printed == '-')
        *next++ = *printed++;
    for (size_t left = strspn(printed, "0123456789"); left--;) {
        *next++ = *printed++;
        if (left && left % 3 == 0)
            *next++ = ',';
    }
    size_t point = strcspn(printed, "0123456789e");
    snprintf(next, sizeof figure.text - (size_t)(next - figure.text), "%s%s%s", point ? "." : "",
             printed + point, suffix);
    return figure;
}

static sheaf_figure spell(double number, int digits, const char *suffix) {
    char printed[32];
    double size = fabs(number);
    if (size < 1e9 && size >= pow(10, digits - 1))
        snprintf(printed, sizeof printed, "%.0f", number);
    else
        snprintf(printed, sizeof printed, "%.*g", digits, size == 0 ? 0 : number);
    return punctuate(printed, suffix);
}

static sheaf_figure spell_in(double number, sheaf_unit unit, int digits) {
    static const struct {
        double from, scale;
        const char *suffix;
    } times[] = {{7200, 3600, " h"}, {600, 60, " min"}, {1, 1, " s"}, {DBL_MIN, 1e-3, " ms"}};
    if (isnan(number))
        return (sheaf_figure){"NaN"};
    if (isinf(number))
        return number > 0 ? (sheaf_figure){"∞"} : (sheaf_figure){"-∞"};
    if (unit == SHEAF_UNIT_FRACTION && fabs(number) < 1e6)
        return spell(100 * number, digits, "%");
    for (size_t i = 0; unit == SHEAF_UNIT_SECONDS && i < SHEAF_COUNT(times); i++)
        if (number >= times[i].from)
            return spell(number / times[i].scale, digits - 1, times[i].suffix);
    return spell(number, digits, "");
}

sheaf_figure sheaf_figure_of(double number, sheaf_unit unit) {
    return spell_in(number, unit, USUAL_DIGITS);
}

sheaf_figure sheaf_figure_of_count(size_t count) {
    return spell((double)count, DBL_DIG, "");
}

sheaf_figure sheaf_figure_among(double number, sheaf_unit unit, double step) {
    double digits = log10(fabs(number) / step) + 3;
    return spell_in(number, unit, (int)fmin(fmax(digits, USUAL_DIGITS), DBL_DIG));
}

sheaf_figure sheaf_css_percent(double fraction) {
    sheaf_figure figure;
    long hundredths = lround(1e4 * fmin(fmax(fraction, 0), 1));
    snprintf(figure.text, sizeof figure.text, "%ld.%02ld%%", hundredths / 100, hundredths % 100);
    return figure;
}
