// What the benchmarks print.

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? NaN;
}

/** A Markdown table. */
export class Table {
  readonly #rows: (string | number)[][];

  constructor(...headings: string[]) {
    this.#rows = [headings, headings.map(() => "---")];
  }

  add(...cells: (string | number)[]): void {
    this.#rows.push(cells);
  }

  print(): void {
    console.log(`\n${this.#rows.map((cells) => `| ${cells.join(" | ")} |\n`).join("")}`);
  }
}
