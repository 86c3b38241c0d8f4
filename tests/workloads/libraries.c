/*
 * libraries NAME SECONDS [FILE]: goes through what a library has assembly for, and gives each job
 * the same time. FILE is the BLAS to load.
 */
#include <dlfcn.h>
#include <gcrypt.h>
#include <gmp.h>
#include <gnutls/crypto.h>
#include <isa-l.h>
#include <jpeglib.h>
#include <lz4.h>
#include <lzma.h>
#include <nettle/nettle-meta.h>
#include <nettle/umac.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <sodium.h>
#include <string.h>
#include <zstd.h>

#include "workload.h"

#define SIZE 16384
#define LARGE (1 << 20)
#define SLICE 0.002
#define COUNT(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define EACH(item, array) for (__auto_type item = (array); item < (array) + COUNT(array); item++)
#define JOB(...)                                                         \
	for (double end_ = cpu_seconds() + SLICE; cpu_seconds() < end_;) \
		for (int round_ = 0; round_ < 4; round_++)               \
	__VA_ARGS__

static _Alignas(64) unsigned char text[LARGE], packed[2 * LARGE], out[2 * LARGE], state[SIZE];
static unsigned char key[128], nonce[64];
static const char *file;

static void with_cipher(EVP_CIPHER *cipher, void *unused)
{
	for (int encrypts = 0; encrypts < 2; encrypts++) {
		EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
		int size;

		if (EVP_CipherInit(context, cipher, key, nonce, encrypts) &&
		    EVP_CIPHER_get_mode(cipher) != EVP_CIPH_WRAP_MODE &&
		    !strstr(EVP_CIPHER_get0_name(cipher), "CFB1"))
			JOB(EVP_CipherInit(context, NULL, NULL, nonce, encrypts),
			    EVP_CipherUpdate(context, out, &size, text, SIZE));
		EVP_CIPHER_CTX_free(context);
	}
}

static void with_digest(EVP_MD *digest, void *unused)
{
	JOB(EVP_Digest(text, SIZE, out, NULL, digest, NULL));
}

FRAME static void openssl_ciphers(void)
{
	EVP_CIPHER_do_all_provided(NULL, with_cipher, NULL);
}

FRAME static void openssl_hashes(void)
{
	EVP_MD_do_all_provided(NULL, with_digest, NULL);
}

FRAME static void openssl_keys(void)
{
	static EVP_PKEY *keys[8];

	if (!keys[0])
		memcpy(keys,
		       (EVP_PKEY *[]){EVP_RSA_gen(1024), EVP_RSA_gen(2048), EVP_RSA_gen(3072),
				      EVP_EC_gen("P-256"), EVP_EC_gen("P-384"), EVP_EC_gen("B-283"),
				      EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"),
				      EVP_PKEY_Q_keygen(NULL, NULL, "ED448")},
		       sizeof(keys));
	EACH(pair, keys)
	{
		EVP_MD_CTX *context = EVP_MD_CTX_new();
		size_t size = 0;

		JOB(size = SIZE, EVP_DigestSignInit(context, NULL, NULL, NULL, *pair),
		    EVP_DigestSign(context, out, &size, text, 32));
		JOB(EVP_DigestVerifyInit(context, NULL, NULL, NULL, *pair),
		    EVP_DigestVerify(context, out, size, text, 32));
		EVP_MD_CTX_free(context);
	}
	JOB(EVP_PKEY_free(EVP_PKEY_Q_keygen(NULL, NULL, "X25519")));
}

FRAME static void gcrypt(void)
{
	static const int modes[] = {GCRY_CIPHER_MODE_CBC,    GCRY_CIPHER_MODE_CTR,
				    GCRY_CIPHER_MODE_GCM,    GCRY_CIPHER_MODE_OCB,
				    GCRY_CIPHER_MODE_STREAM, GCRY_CIPHER_MODE_POLY1305};
	gcry_mpi_t power = gcry_mpi_new(0), number;
	gcry_cipher_hd_t cipher;

	gcry_check_version(NULL);
	for (int id = 1; id < 330; id++) {
		EACH(mode, modes)
		{
			if (gcry_cipher_open(&cipher, id, *mode, 0))
				continue;
			gcry_cipher_setkey(cipher, key, gcry_cipher_get_algo_keylen(id));
			if (*mode != GCRY_CIPHER_MODE_CBC && *mode != GCRY_CIPHER_MODE_CTR &&
			    *mode != GCRY_CIPHER_MODE_STREAM)
				gcry_cipher_setiv(cipher, nonce, 12);
			JOB(gcry_cipher_encrypt(cipher, out, SIZE, text, SIZE),
			    gcry_cipher_decrypt(cipher, out, SIZE, text, SIZE));
			gcry_cipher_close(cipher);
		}
		if (!gcry_md_test_algo(id) && gcry_md_get_algo_dlen(id))
			JOB(gcry_md_hash_buffer(id, out, text, SIZE));
	}
	gcry_mpi_scan(&number, GCRYMPI_FMT_USG, key, sizeof(key), NULL);
	JOB(gcry_mpi_powm(power, GCRYMPI_CONST_THREE, number, number));
	gcry_mpi_release(power);
	gcry_mpi_release(number);
}

FRAME static void nettle(void)
{
	for (const struct nettle_cipher *const *cipher = nettle_ciphers; *cipher; cipher++) {
		(*cipher)->set_encrypt_key(state, key);
		JOB((*cipher)->encrypt(state, SIZE, out, text),
		    (*cipher)->decrypt(state, SIZE, out, text));
	}
	for (const struct nettle_aead *const *aead = nettle_aeads; *aead; aead++) {
		(*aead)->set_encrypt_key(state, key);
		(*aead)->set_nonce(state, nonce);
		JOB((*aead)->encrypt(state, SIZE, out, text));
	}
	for (const struct nettle_hash *const *hash = nettle_hashes; *hash; hash++) {
		(*hash)->init(state);
		JOB((*hash)->update(state, SIZE, text));
	}
	umac128_set_key((void *)state, key);
	JOB(umac128_update((void *)state, SIZE, text));
}

FRAME static void gnutls(void)
{
	gnutls_datum_t iv = {nonce};
	gnutls_cipher_hd_t cipher;

	for (const gnutls_cipher_algorithm_t *id = gnutls_cipher_list(); *id; id++) {
		iv.size = gnutls_cipher_get_iv_size(*id);
		if (gnutls_cipher_init(&cipher, *id,
				       &(gnutls_datum_t){key, gnutls_cipher_get_key_size(*id)},
				       &iv))
			continue;
		if (!gnutls_cipher_encrypt2(cipher, text, SIZE, out, SIZE))
			JOB(gnutls_cipher_encrypt2(cipher, text, SIZE, out, SIZE),
			    gnutls_cipher_decrypt2(cipher, text, SIZE, out, SIZE));
		gnutls_cipher_deinit(cipher);
	}
	for (const gnutls_digest_algorithm_t *id = gnutls_digest_list(); *id; id++)
		JOB(gnutls_hash_fast(*id, text, SIZE, out));
}

FRAME static void sodium(void)
{
	if (sodium_init() < 0)
		abort();
	JOB(crypto_secretbox_easy(out, text, SIZE, nonce, key));
	JOB(crypto_aead_chacha20poly1305_ietf_encrypt(out, NULL, text, SIZE, NULL, 0, NULL, nonce,
						      key));
	JOB(crypto_generichash(out, 32, text, SIZE, NULL, 0));
	JOB(crypto_box_keypair(out, state));
	JOB(out[0] = crypto_scalarmult(out, key, text));
	crypto_sign_keypair(out, state);
	JOB(crypto_sign_detached(out, NULL, text, 32, state));
	JOB(out[0] = crypto_pwhash(out, 32, "word", 4, nonce, 1, SIZE, crypto_pwhash_ALG_DEFAULT));
}

FRAME static void gmp(void)
{
	mpz_t a, b, result;

	mpz_inits(a, b, result, NULL);
	for (int bytes = 8; bytes < SIZE; bytes = bytes * 2 + 8) {
		mpz_import(a, 2 * bytes, 1, 1, 0, 0, text);
		mpz_import(b, bytes, 1, 1, 0, 0, text + SIZE);
		mpz_setbit(b, 0);
		JOB(mpz_mul(result, a, b), mpz_mul(result, a, a), mpz_add(result, a, b));
		JOB(mpz_tdiv_q(result, a, b), mpz_tdiv_q_ui(result, a, 12345));
		JOB(mpz_gcd(result, a, b), mpz_sqrt(result, a), mpz_get_str((char *)out, 10, a));
		if (bytes < 300)
			JOB(mpz_powm(result, a, b, b));
	}
	mpz_clears(a, b, result, NULL);
}

typedef void routine(const void *, ...);

/* By Fortran's convention. The matrices hold zeros, which suit any precision. */
FRAME static void blas(void)
{
	static const double one[2] = {1.0000001}, factor = 1.0000001;
	static double a[2 * 128 * 128], b[COUNT(a)], c[COUNT(a)];
	void *library = dlopen(file, RTLD_NOW | RTLD_DEEPBIND);
	int n = 123, all = n * n, step = 1;
	char name[16];

#define ROUTINE(suffix) (sprintf(name, "%c%s_", *type, suffix), (routine *)dlsym(library, name))
	for (const char *type = "sdcz"; *type; type++) {
		routine *gemm = ROUTINE("gemm"), *trmm = ROUTINE("trmm");
		routine *trsm = ROUTINE("trsm"), *gemv = ROUTINE("gemv");
		routine *axpy = ROUTINE("axpy"), *copy = ROUTINE("copy");

		JOB(gemm("N", "T", &n, &n, &n, one, a, &n, b, &n, one, c, &n));
		JOB(trmm("L", "U", "N", "U", &n, &n, one, a, &n, b, &n));
		JOB(trsm("L", "U", "N", "U", &n, &n, one, a, &n, b, &n));
		JOB(gemv("N", &n, &n, one, a, &n, b, &step, one, c, &step),
		    gemv("T", &n, &n, one, a, &n, b, &step, one, c, &step));
		JOB(axpy(&all, &factor, a, &step, c, &step), copy(&all, a, &step, b, &step));
	}
}

FRAME static void jpeg(void)
{
	static const J_DCT_METHOD methods[] = {JDCT_ISLOW, JDCT_IFAST, JDCT_FLOAT};
	struct jpeg_error_mgr errors;

	EACH(method, methods)
	{
		struct jpeg_compress_struct to = {.err = jpeg_std_error(&errors)};
		struct jpeg_decompress_struct from = {.err = &errors};
		unsigned char *image = packed;
		unsigned long size = sizeof(packed);

		jpeg_create_compress(&to);
		jpeg_mem_dest(&to, &image, &size);
		to.image_width = to.image_height = 512;
		to.input_components = 3;
		to.in_color_space = JCS_RGB;
		jpeg_set_defaults(&to);
		to.dct_method = *method;
		if (*method == JDCT_FLOAT)
			jpeg_simple_progression(&to);
		for (jpeg_start_compress(&to, TRUE); to.next_scanline < to.image_height;)
			jpeg_write_scanlines(&to, &(JSAMPROW){text + to.next_scanline * 1536}, 1);
		jpeg_finish_compress(&to);
		jpeg_destroy_compress(&to);

		jpeg_create_decompress(&from);
		jpeg_mem_src(&from, image, size);
		jpeg_read_header(&from, TRUE);
		from.dct_method = *method;
		from.do_fancy_upsampling = *method != JDCT_IFAST;
		for (jpeg_start_decompress(&from); from.output_scanline < from.output_height;)
			jpeg_read_scanlines(&from, &(JSAMPROW){out}, 1);
		jpeg_destroy_decompress(&from);
	}
}

FRAME static void zstd(void)
{
	size_t size = 0;

	JOB(size = ZSTD_compress(packed, LARGE, text, 8 * SIZE, 1));
	JOB(ZSTD_decompress(out, LARGE, packed, size));
}

FRAME static void lz4(void)
{
	int size = 0;

	JOB(size = LZ4_compress_default((char *)text, (char *)packed, SIZE, LARGE));
	JOB(LZ4_decompress_safe((char *)packed, (char *)out, size, LARGE));
}

FRAME static void xz(void)
{
	size_t size = 0;

	JOB(size = 0, out[0] = lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, NULL, text, SIZE,
						       packed, &size, LARGE));
	JOB(out[0] = lzma_stream_buffer_decode(&(uint64_t){UINT64_MAX}, 0, NULL, packed,
					       &(size_t){0}, size, out, &(size_t){0}, LARGE));
}

FRAME static void isal(void)
{
	static unsigned char work[ISAL_DEF_LVL3_DEFAULT];
	static struct isal_zstream stream;
	static struct inflate_state inflating;
	unsigned char *blocks[12];

	for (int level = 0; level <= 3; level++) {
		JOB(isal_deflate_stateless_init(&stream), stream.next_in = text,
		    stream.avail_in = 4 * SIZE, stream.next_out = packed, stream.avail_out = LARGE,
		    stream.level = level, stream.level_buf = work,
		    stream.level_buf_size = sizeof(work), stream.gzip_flag = IGZIP_ZLIB,
		    isal_deflate_stateless(&stream));
		JOB(isal_inflate_init(&inflating), inflating.next_in = packed,
		    inflating.avail_in = stream.total_out, inflating.next_out = out,
		    inflating.avail_out = LARGE, inflating.crc_flag = ISAL_ZLIB,
		    isal_inflate_stateless(&inflating));
	}
	JOB(crc32_iscsi(text, SIZE, 0), crc32_gzip_refl(0, text, SIZE), crc16_t10dif(0, text, SIZE),
	    crc64_ecma_refl(0, text, SIZE));
	for (size_t i = 0; i < COUNT(blocks); i++)
		blocks[i] = out + i * SIZE;
	for (int rows = 1; rows <= 6; rows++)
		JOB(ec_encode_data(SIZE, 6, rows, text, blocks, blocks + 6));
	JOB(pq_gen(COUNT(blocks), SIZE, (void **)blocks), xor_gen(6, SIZE, (void **)blocks));
}

int main(int argc, char **argv)
{
#define NAMED(function)             \
	{                           \
#function, function \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} libraries[] = {
		NAMED(openssl_ciphers),
		NAMED(openssl_hashes),
		NAMED(openssl_keys),
		NAMED(gcrypt),
		NAMED(nettle),
		NAMED(gnutls),
		NAMED(sodium),
		NAMED(gmp),
		NAMED(blas),
		NAMED(jpeg),
		NAMED(zstd),
		NAMED(lz4),
		NAMED(xz),
		NAMED(isal),
	};

	/* It compresses, but not too well. */
	for (size_t i = 0; i < LARGE; i++)
		text[i] = i > 64 && i / 8 % 4 == 0 ? text[i - 64]
						   : 'a' + random() % (1 + random() % 26);
	EACH(byte, key)
	*byte = random() | 1;
	file = argv[argc - 1];
	say_ready();
	EACH(library, libraries)
	while (argc > 2 && !strcmp(library->name, argv[1]) &&
	       cpu_seconds() < seconds_argument(argc, argv, 2))
		library->run();
	return 0;
}
