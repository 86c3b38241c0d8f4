/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Where CPython keeps its coroutines and asyncio's tasks, and the form in which a chain is sent:
 * one word for what the task waits on, and then two for each level, outermost first.
 */
#pragma once

#include "abi/python.h"

#define python_chain_reader 1

/* Of one release, with the GIL. */
struct python_layout {
	__u8 minor;
	__u8 frame, state;	 /* in a generator of any kind */
	__s8 created, executing; /* in the states between these it is suspended */
	__u8 awaited;		 /* how many words down its stack */
	__u8 future_size, task_size, future_state, coroutine;
	__u8 first_item;   /* in a tuple */
	__u8 exception;	   /* in a thread's state */
	__u16 gil;	   /* in an interpreter, from 3.12 on */
	__u16 shared_keys; /* in a class */
};

/* What BPF is to read, and from which value. */
enum python_request {
	PYTHON_CHAIN_OF_TASK,
	PYTHON_CHAIN_OF_COROUTINE,
	PYTHON_CALLERS, /* the thread's innermost frames, with a word for each */
};

#define MAX_PYTHON_CALLERS 12

union python_table {
	struct {
		struct python_layout layout;
		__u64 request;
	};
	__u64 words[3];
};

/* The first word has one of these in its low bits, below the ID of its first callback's code. */
enum python_waiter {
	PYTHON_WAITS_ON_FUTURE,
	PYTHON_WAITS_ON_TASK,
	PYTHON_WAITS_ON_GATHER,
	PYTHON_WAITS_ON_OTHER, /* which is not asyncio's Future in C */
	PYTHON_IS_READY,
	PYTHON_IS_NEW, /* it has not run yet */
	PYTHON_WAITER_UNREAD,
};

#define PYTHON_WAITER_BITS 7

/* A level is a frame, and its object's address. Where Cython has compiled it, it has no line. */
#define PYTHON_LEVEL_WORDS 2
#define PYTHON_COMPILED 1

/* Offsets that these releases share. */
#define PYTHON_OBJECT_TYPE 8
#define TYPE_NAME_AT 24
#define TYPE_SIZE 32
#define TYPE_ITEM_SIZE 40
#define TYPE_AS_ASYNC 80
#define TYPE_FLAGS 168
#define TYPE_BASE 256
#define FUNCTION_NAME 40 /* the qualified one */
#define FUNCTION_CODE 48
#define FUTURE_CALLBACK 24
#define TASK_WAITER(layout) ((layout)->coroutine - 8)
#define TASK_NAME(layout) ((layout)->coroutine + 8)
#define GIL_HOLDER 8
#define GIL_HOLDER_IN_RUNTIME 368 /* in 3.11, as is the next */
#define FIRST_INTERPRETER_IN_RUNTIME 40
#define CYTHON_BODY 16
/* Its qualified name is at one of two places, by Cython's release and the build's options. */
#define CYTHON_LAYOUTS 2
#define CYTHON_NAME 80
#define CYTHON_CODE 96

#define MAX_PYTHON_BASES 6
#define TYPE_IS_IMMUTABLE (1 << 8) /* as those in C are */
#define TYPE_IS_ON_HEAP (1 << 9)
#define TYPE_IS_METHOD (1 << 17)
#define TYPE_IS_STRING (1 << 28)

enum python_future_state { PYTHON_PENDING, PYTHON_CANCELLED, PYTHON_FINISHED };
