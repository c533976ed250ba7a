/* GPT-2's byte-level BPE, from the tokenizer.json of a model's folder. */
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include <stdint.h>
#include <stdio.h>

typedef struct tokenizer tokenizer;

tokenizer *tokenizer_load(const char *folder);
void tokenizer_free(tokenizer *t);

/* The text is UTF-8, and `ids` has room for one token a byte. Gives how many there are. */
int64_t tokenizer_encode(const tokenizer *t, const char *text, int64_t *ids);

/* Writes a token's bytes, which may be part of a character. */
void tokenizer_print(const tokenizer *t, int64_t id, FILE *stream);

#endif
