// Bytes that follow each MessagePack type byte from 0xc0 on: first those of its length, then its fixed ones.
//                    c0 c1 c2 c3 c4 c5 c6 c7 c8 c9 ca cb cc cd ce cf d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 da db dc dd de df
const LENGTH_BYTES = [0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4];
const FIXED_BYTES = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17, 0, 0, 0, 0, 0, 0, 0];
const ARRAY_16 = 0xdc;
const MAP_16 = 0xde;

/**
 * Cuts a stream into MessagePack values. The library's own stream decoder copies an unfinished `bin` again for each
 * chunk, which takes minutes for a large saved world.
 */
export class Framer {
  #held: Uint8Array[] = [];
  #valuesLeft = 1;
  #bytesToSkip = 0;
  #type = 0;
  #length = 0;
  #lengthBytesLeft = 0;

  /** Yields each message that ends in this chunk, in pieces. */
  *push(chunk: Uint8Array): Generator<Uint8Array[]> {
    let start = 0;
    for (let at = 0; at < chunk.length; ) {
      if (this.#lengthBytesLeft) this.#readLength(chunk[at++]);
      else if (!this.#bytesToSkip) this.#readType(chunk[at++]);
      if (this.#lengthBytesLeft) continue;
      const skipped = Math.min(this.#bytesToSkip, chunk.length - at);
      this.#bytesToSkip -= skipped;
      at += skipped;
      if (this.#bytesToSkip || this.#valuesLeft) continue;
      const pieces = [...this.#held, chunk.subarray(start, at)];
      this.#held = [];
      this.#valuesLeft = 1;
      start = at;
      yield pieces;
    }
    if (start < chunk.length) this.#held.push(chunk.subarray(start));
  }

  #readType(type: number): void {
    this.#valuesLeft--;
    if (type < 0x80 || type >= 0xe0) return;
    if (type < 0x90) this.#valuesLeft += 2 * (type & 15);
    else if (type < 0xa0) this.#valuesLeft += type & 15;
    else if (type < 0xc0) this.#bytesToSkip = type & 31;
    else {
      this.#type = type;
      this.#length = 0;
      this.#lengthBytesLeft = LENGTH_BYTES[type - 0xc0];
      this.#bytesToSkip = FIXED_BYTES[type - 0xc0];
    }
  }

  #readLength(byte: number): void {
    this.#length = this.#length * 256 + byte;
    if (--this.#lengthBytesLeft) return;
    if (this.#type >= MAP_16) this.#valuesLeft += 2 * this.#length;
    else if (this.#type >= ARRAY_16) this.#valuesLeft += this.#length;
    else this.#bytesToSkip += this.#length;
  }
}
