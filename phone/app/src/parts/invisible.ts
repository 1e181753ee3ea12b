// Text that must be seen exactly as it is.

/** Spells out characters that are invisible or reorder text: what is approved must be what is seen. An emoji stays. */
export function escapeInvisible(text: string): string {
  return text.replace(
    /(?![\n\t]|(?<=\p{ExtPict})\uFE0F)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu,
    (it) => `<U+${(it.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}>`,
  );
}
