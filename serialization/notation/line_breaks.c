/* Breaks the printer's draft into lines. */
#include "serialization/notation/line_breaks.h"

enum {
    WIDTH = 100,
    STEP = 2,
    DEEPEST_INDENT = 60
};

typedef struct group {
    int indent; /* of the line on which it began */
    bool broken;
} group;

typedef struct page {
    sheaf_text text;
    SHEAF_VECTOR(group) groups;
    int indent;
    size_t column;
} page;

/* Whether a line has room at `column` for the draft from `next` up to its first chance to break,
 * not counting those in the groups that start there. */
static bool fits(size_t column, const char *next) {
    for (int open = 0; *next && column <= WIDTH; next++) {
        if (*next == *SHEAF_GROUP)
            open++;
        else if (*next == *SHEAF_END)
            open -= open > 0;
        else if (*next == *SHEAF_BREAK || *next == *SHEAF_LEAVE)
            return !open;
        else if (!open && (unsigned char)*next < ' ')
            return true;
        else
            column += *next != *SHEAF_SPLIT;
    }
    return column <= WIDTH;
}

static void write_byte(page *page, char byte) {
    sheaf_text_write(&page->text, &byte, 1);
    page->column++;
}

static void start_line(page *page, int indent) {
    page->indent = indent < DEEPEST_INDENT ? indent : DEEPEST_INDENT;
    page->column = (size_t)page->indent;
    sheaf_text_printf(&page->text, "\n%*s", page->indent, "");
}

static void write_gap(page *page, const char *mark) {
    const group *group = &page->groups.items[page->groups.count - 1];
    if (group->broken && !(*mark == *SHEAF_FILL && fits(page->column + 1, mark + 1)))
        start_line(page, group->indent + (*mark == *SHEAF_LEAVE ? 0 : STEP));
    else if (*mark != *SHEAF_SPLIT)
        write_byte(page, ' ');
}

static sheaf_status write_draft(page *page, const char *next) {
    SHEAF_TRY(SHEAF_PUSH(&page->groups, ((group){.broken = true})));
    for (; *next; next++) {
        if ((unsigned char)*next >= ' ') {
            write_byte(page, *next);
        } else if (*next == *SHEAF_GROUP) {
            bool broken =
                page->groups.items[page->groups.count - 1].broken && !fits(page->column, next);
            SHEAF_TRY(SHEAF_PUSH(&page->groups, ((group){page->indent, broken})));
        } else if (*next == *SHEAF_END) {
            page->groups.count--;
        } else {
            write_gap(page, next);
        }
    }
    return SHEAF_OK;
}

sheaf_status sheaf_break_lines(const char *draft, char **out) {
    page page = {0};
    sheaf_status status = write_draft(&page, draft);
    sheaf_free(page.groups.items);
    if (!status)
        return sheaf_text_finish(&page.text, out);
    sheaf_text_discard(&page.text);
    return status;
}
