/* Reads the formulas of patterns. They are the notation's names, numbers, calls and arithmetic. The
 * notation's own parser cannot serve, since it needs the type of every name. */
#include "computations/patterns/formula.h"

#include <math.h>
#include <string.h>

#include "computations/scope.h"

typedef struct reader {
    sheaf_builder *builder;
    const char *formula, *at;
    sheaf_phrase *newest_choice;
} reader;

static sheaf_phrase *read_sum(reader *self);

static sheaf_phrase *refuse(const reader *self) {
    SHEAF_REFUSE(self->builder, "the pattern \"%s\" cannot be read at \"%s\"", self->formula,
                 self->at);
    return NULL;
}

static bool accept(reader *self, char symbol) {
    self->at += strspn(self->at, " ");
    if (*self->at != symbol)
        return false;
    self->at++;
    return true;
}

static sheaf_phrase *create(const reader *self, sheaf_phrase_kind kind) {
    sheaf_phrase *phrase = sheaf_builder_allocate(self->builder, 1, sizeof *phrase);
    if (phrase)
        phrase->kind = kind;
    return phrase;
}

static sheaf_phrase *append(const reader *self, sheaf_phrase *list, const sheaf_phrase *item,
                            bool inverted) {
    if (!list || !item)
        return NULL;
    if (list->count == SHEAF_MOST_PHRASE_ITEMS)
        return refuse(self);
    list->inverted |= (unsigned)inverted << list->count;
    list->items[list->count++] = item;
    return list;
}

/* Not by strtod, which follows the host's locale. */
static sheaf_phrase *read_number(reader *self) {
    double digits = 0, scale = 1;
    for (bool in_fraction = false; *self->at && strchr("0123456789.", *self->at); self->at++) {
        if (*self->at != '.') {
            digits = digits * 10 + (*self->at - '0');
            scale *= in_fraction ? 10 : 1;
        }
        in_fraction |= *self->at == '.';
    }
    sheaf_phrase *phrase = create(self, SHEAF_PHRASE_NUMBER);
    if (phrase)
        phrase->number = digits / scale;
    return phrase;
}

/* The choice that has the name, or else a new variable. */
static sheaf_phrase *read_name(reader *self) {
    size_t length = strspn(self->at, "abcdefghijklmnopqrstuvwxyz_0123456789");
    if (!length || length > SHEAF_LONGEST_PHRASE_NAME)
        return refuse(self);
    sheaf_phrase *phrase = create(self, SHEAF_PHRASE_VARIABLE);
    if (!phrase)
        return NULL;
    memcpy(phrase->name, self->at, length);
    self->at += length;
    for (sheaf_phrase *choice = self->newest_choice; choice; choice = choice->older)
        if (*self->at != '(' && !strcmp(choice->name, phrase->name))
            return choice;
    if (!strcmp(phrase->name, "inf"))
        *phrase = (sheaf_phrase){SHEAF_PHRASE_NUMBER, .number = INFINITY};
    return phrase;
}

static sheaf_phrase *read_factor(reader *self) {
    if (accept(self, '-'))
        return append(self, create(self, SHEAF_PHRASE_SUM), read_factor(self), true);
    if (accept(self, '(')) {
        sheaf_phrase *inner = read_sum(self);
        return accept(self, ')') ? inner : refuse(self);
    }
    if (*self->at >= '0' && *self->at <= '9')
        return read_number(self);
    sheaf_phrase *phrase = read_name(self);
    if (!phrase || *self->at != '(')
        return phrase;
    self->at++;
    phrase->kind = SHEAF_PHRASE_CALL;
    do
        phrase = append(self, phrase, read_sum(self), false);
    while (phrase && accept(self, ','));
    return accept(self, ')') ? phrase : refuse(self);
}

/* `symbols` are the operator and its inverse. */
static sheaf_phrase *read_chain(reader *self, sheaf_phrase_kind kind, const char *symbols,
                                sheaf_phrase *(*read_item)(reader *self)) {
    sheaf_phrase *chain = read_item(self);
    for (bool is_first = true; chain; is_first = false) {
        bool inverted = accept(self, symbols[1]);
        if (!inverted && !accept(self, symbols[0]))
            break;
        if (is_first)
            chain = append(self, create(self, kind), chain, false);
        chain = append(self, chain, read_item(self), inverted);
    }
    return chain;
}

static sheaf_phrase *read_product(reader *self) {
    return read_chain(self, SHEAF_PHRASE_PRODUCT, "*/", read_factor);
}

static sheaf_phrase *read_sum(reader *self) {
    return read_chain(self, SHEAF_PHRASE_SUM, "+-", read_product);
}

static sheaf_phrase *read_to_end(reader *self) {
    sheaf_phrase *phrase = read_sum(self);
    return *self->at ? refuse(self) : phrase;
}

static void read_definition(reader *self) {
    sheaf_phrase *choice = read_name(self);
    if (!choice || !accept(self, '=')) {
        refuse(self);
        return;
    }
    if (choice->kind != SHEAF_PHRASE_CHOICE) {
        choice->kind = SHEAF_PHRASE_CHOICE;
        choice->older = self->newest_choice;
        self->newest_choice = choice;
    }
    append(self, choice, read_to_end(self), false);
}

const sheaf_phrase **sheaf_parse_patterns(sheaf_builder *builder,
                                          const sheaf_pattern_family *family) {
    reader self = {.builder = builder};
    for (const char *const *text = family->definitions; text && *text; text++) {
        self.formula = self.at = *text;
        read_definition(&self);
    }
    size_t count = 0;
    while (family->patterns[count].formula)
        count++;
    const sheaf_phrase **phrases = sheaf_builder_allocate(builder, count, sizeof *phrases);
    for (size_t i = 0; phrases && i < count; i++) {
        self.formula = self.at = family->patterns[i].formula;
        phrases[i] = read_to_end(&self);
    }
    return builder->status ? NULL : phrases;
}
