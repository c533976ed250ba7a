/* Text is cut at special tokens and then into words. A word starts as one symbol for each byte, and the pair
 * of neighbours that was learnt first is merged until none is known. Symbols spell bytes as visible
 * characters. */
#include "tokenizer.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "folder.h"

/* Unicode's white space, which is not quite PCRE2's \s. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
static const char word_pattern[] = "'(?:s|t|re|ve|m|ll|d)| ?\\p{L}+| ?\\p{N}+| ?[^" SPACE
                                   "\\p{L}\\p{N}]+|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

enum { CHARACTERS = 512 };

struct tokenizer {
    json_t *file, *ids, *specials, *ranks; /* ids by symbol; a list; ranks by "left right" */
    const char **symbols;                  /* by id */
    size_t symbol_count;
    pcre2_code *words;
    uint16_t character_of[256];
    uint8_t byte_of[CHARACTERS];
};

/* Visible bytes of Latin-1 stand for themselves, and the others for the characters from 256 on. */
static void assign_characters(tokenizer *t) {
    for (int byte = 0, next = 256; byte < 256; byte++) {
        bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
        t->character_of[byte] = visible ? byte : next++;
        t->byte_of[t->character_of[byte]] = byte;
    }
}

static void index_symbols(tokenizer *t) {
    t->symbol_count = json_object_size(t->ids);
    t->symbols =
        memset(allocate(t->symbol_count * sizeof *t->symbols), 0, t->symbol_count * sizeof *t->symbols);
    const char *symbol;
    json_t *id;
    json_object_foreach (t->ids, symbol, id)
        if ((size_t)json_integer_value(id) < t->symbol_count) t->symbols[json_integer_value(id)] = symbol;
}

/* Older files have "left right", and newer ones ["left", "right"]. */
static void index_merges(tokenizer *t, json_t *merges) {
    t->ranks = json_object();
    for (size_t rank = 0; rank < json_array_size(merges); rank++) {
        json_t *merge = json_array_get(merges, rank);
        const char *left, *right;
        json_t *pair = json_unpack(merge, "[ss]", &left, &right) ? json_incref(merge)
                                                                 : json_sprintf("%s %s", left, right);
        if (json_object_set_new(t->ranks, json_string_value(pair), json_integer((json_int_t)rank)))
            stop("tokenizer.json: merge %zu is not a pair of symbols", rank);
        json_decref(pair);
    }
}

tokenizer *tokenizer_load(const char *folder) {
    tokenizer *t = allocate(sizeof *t);
    *t = (tokenizer){.file = load_json(folder, "tokenizer.json")};
    json_t *merges;
    json_error_t error;
    const char *kind;
    int adds_space;
    if (json_unpack_ex(t->file, &error, 0, "{s:o, s:{s:s, s:b}, s:{s:o, s:o}}", "added_tokens", &t->specials,
                       "pre_tokenizer", "type", &kind, "add_prefix_space", &adds_space, "model", "vocab",
                       &t->ids, "merges", &merges))
        stop("tokenizer.json: %s", error.text);
    if (strcmp(kind, "ByteLevel") != 0 || adds_space)
        stop("tokenizer.json does not split words as GPT-2 does");
    assign_characters(t);
    index_symbols(t);
    index_merges(t, merges);
    t->words = pcre2_compile((PCRE2_SPTR)word_pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_ANCHORED,
                             &(int){0}, &(size_t){0}, NULL);
    if (!t->words) stop("PCRE2 lacks Unicode");
    return t;
}

void tokenizer_free(tokenizer *t) {
    pcre2_code_free(t->words);
    json_decref(t->ranks);
    json_decref(t->file);
    free(t->symbols);
    free(t);
}

/* The word's symbols, with a space after each. */
static char *spell(const tokenizer *t, const char *word, size_t length) {
    char *symbols = allocate(3 * length + 1), *end = symbols;
    for (size_t i = 0; i < length; i++) {
        int character = t->character_of[(uint8_t)word[i]];
        if (character >= 0x80) *end++ = (char)(0xC0 | character >> 6);
        *end++ = (char)(character < 0x80 ? character : 0x80 | (character & 0x3F));
        *end++ = ' ';
    }
    *end = '\0';
    return symbols;
}

/* Removes the space inside the best pair. False if no pair is known. */
static bool merge_once(const tokenizer *t, char *symbols) {
    char *best = NULL, *left = symbols, *space = strchr(left, ' '), *end;
    json_int_t best_rank = 0;
    for (; space && (end = strchr(space + 1, ' ')); left = space + 1, space = end) {
        json_t *rank = json_object_getn(t->ranks, left, (size_t)(end - left));
        if (rank && (!best || json_integer_value(rank) < best_rank)) {
            best = space;
            best_rank = json_integer_value(rank);
        }
    }
    if (best) memmove(best, best + 1, strlen(best));
    return best;
}

static int64_t *encode_word(const tokenizer *t, const char *word, size_t length, int64_t *ids) {
    char *symbols = spell(t, word, length), *rest;
    while (merge_once(t, symbols)) continue;
    for (char *symbol = strtok_r(symbols, " ", &rest); symbol; symbol = strtok_r(NULL, " ", &rest)) {
        json_t *id = json_object_get(t->ids, symbol);
        if (!id) stop("tokenizer.json lacks the symbol \"%s\"", symbol);
        *ids++ = json_integer_value(id);
    }
    free(symbols);
    return ids;
}

static int64_t *encode_plain(const tokenizer *t, const char *text, size_t length, int64_t *ids) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    for (size_t start = 0, end; start < length; start = end) {
        uint32_t checked_already = start ? PCRE2_NO_UTF_CHECK : 0;
        if (pcre2_match(t->words, (PCRE2_SPTR)text, length, start, checked_already, match, NULL) < 0)
            stop("the prompt is not UTF-8");
        end = pcre2_get_ovector_pointer(match)[1];
        ids = encode_word(t, text + start, end - start, ids);
    }
    pcre2_match_data_free(match);
    return ids;
}

/* A special token, such as <|endoftext|>, or "" past the last. */
static const char *special_token(const tokenizer *t, size_t index, json_int_t *id) {
    const char *content;
    return json_unpack(json_array_get(t->specials, index), "{s:I, s:s}", "id", id, "content", &content)
               ? ""
               : content;
}

int64_t tokenizer_encode(const tokenizer *t, const char *text, int64_t *ids) {
    int64_t *end = ids;
    const char *plain = text, *special;
    while (*text) {
        json_int_t id;
        for (size_t i = 0;
             *(special = special_token(t, i, &id)) && strncmp(text, special, strlen(special)) != 0;)
            i++;
        if (*special) {
            end = encode_plain(t, plain, (size_t)(text - plain), end);
            *end++ = id;
            plain = text += strlen(special);
        } else {
            text++;
        }
    }
    return encode_plain(t, plain, (size_t)(text - plain), end) - ids;
}

void tokenizer_print(const tokenizer *t, int64_t id, FILE *stream) {
    json_int_t special_id;
    const char *special;
    for (size_t i = 0; *(special = special_token(t, i, &special_id)); i++)
        if (special_id == id) return (void)fputs(special, stream);
    /* A model may have more rows than the tokenizer has symbols. */
    const uint8_t *at = (size_t)id < t->symbol_count ? (const uint8_t *)t->symbols[id] : NULL;
    for (; at && *at; at += *at < 0x80 ? 1 : 2)
        fputc(t->byte_of[(*at < 0x80 ? *at : (*at & 0x1F) << 6 | (at[1] & 0x3F)) % CHARACTERS], stream);
}
