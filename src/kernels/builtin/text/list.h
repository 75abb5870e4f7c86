/* The kernels of kernels/builtin/text.h, with their operands. KERNEL(ID, name, fields...) makes the
 * id, declares tile_name and run_name, and fills in the Builtin. Model files hold the ids, so new
 * kernels go at the end. */

/* a, b -> each a followed by its b. */
KERNEL(K_STRING_CONCAT, string_concat)

/* x [n], a scalar delimiter -> the first pieces of each, padded with empty strings, [n, width];
 * the int64 number of pieces [n]. An empty delimiter stands for any run of white space.
 * Parameter: the most splits, or a negative number for no limit. */
KERNEL(K_STRING_SPLIT, string_split)

/* x -> y. Parameter: 1 for upper case, 0 for lower. */
KERNEL(K_STRING_CASE, string_case)

/* x -> int64 numbers that are ordered as the texts are. */
KERNEL(K_STRING_RANK, string_rank)

/* x -> float64, int64 or uint64. */
KERNEL(K_STRING_PARSE, string_parse)

/* float32, float64, int64 or uint64 -> strings. */
KERNEL(K_STRING_FORMAT, string_format)

/* x, an int32 program [n, 3] (see RegexStep) -> bool: whether it matches all of the string. */
KERNEL(K_REGEX_MATCH, regex_match)

/* Tokens [rows, n], strings or int64; an int64 trie [edges, 4] (see NgramEdge) -> float32
 * counts [rows, columns]. Parameters: the least and greatest length; the most tokens skipped
 * between neighbours. */
KERNEL(K_COUNT_NGRAMS, count_ngrams)

/* x [n], and programs as for K_REGEX_MATCH -> outputs as of K_STRING_SPLIT. Each program cuts up
 * what the one before left, at its leftmost longest matches. Parameters: whether the matches are
 * kept, or else what lies between them; the fewest characters of a piece. */
KERNEL(K_REGEX_SPLIT, regex_split)

/* Strings, or numbers of 32 or 64 bits -> int32 or uint32: the MurmurHash3_x86_32 of each one's
 * bytes. Parameter: the seed. */
KERNEL(K_MURMUR_HASH, murmur_hash)
