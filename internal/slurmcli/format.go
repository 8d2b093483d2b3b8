package slurmcli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxWidth bounds a column's.
const maxWidth = 10_000

// field is something that squeue or sinfo can print of a T.
type field[T any] struct {
	letter string // for --format
	names  string // for --Format, with spaces between
	head   string
	value  func(T) string
}

// column is a field in its place in a line. One with no value is only its suffix.
type column[T any] struct {
	field[T]
	width  int // 0 for as wide as the value
	right  bool
	fit    bool // its width is that of the widest value
	suffix string
}

// cutWidth reads the [.][WIDTH] at the start of a text.
func (c *column[T]) cutWidth(text string) (rest string, err error) {
	text, c.right = strings.CutPrefix(text, ".")
	rest = strings.TrimLeft(text, "0123456789")
	if digits := text[:len(text)-len(rest)]; digits != "" {
		if c.width, err = strconv.Atoi(digits); err != nil || c.width > maxWidth {
			return "", fmt.Errorf("a column can't be %s wide; the limit is %d", digits, maxWidth)
		}
	}
	return rest, nil
}

// parseFormat reads a --format, in which each field is %[.][WIDTH]LETTER.
func parseFormat[T any](text string, fields []field[T]) (columns []column[T], err error) {
	if text == "%all" {
		for _, f := range fields {
			columns = append(columns, column[T]{field: f, suffix: "|"})
		}
		columns[len(columns)-1].suffix = ""
		return columns, nil
	}
	for i, part := range strings.Split(strings.ReplaceAll(text, "%%", "\x00"), "%") {
		var c column[T]
		if i > 0 {
			part, c.fit = strings.CutPrefix(part, "#")
			if part, err = c.cutWidth(part); err != nil {
				return nil, err
			}
			letter := part[:min(len(part), 1)]
			at := slices.IndexFunc(fields, func(f field[T]) bool { return f.letter == letter })
			if at < 0 || letter == "" {
				return nil, fmt.Errorf("the field %%%s is not supported in a Lull pool, which has %s", letter, listFields(fields, func(f field[T]) string { return f.letter }))
			}
			c.field, part = fields[at], part[1:]
		}
		c.suffix = strings.ReplaceAll(part, "\x00", "%")
		columns = append(columns, c)
	}
	return columns, nil
}

// parseLongFormat reads a --Format, in which each field is NAME[:[.][WIDTH][SUFFIX]].
func parseLongFormat[T any](text string, fields []field[T]) (columns []column[T], err error) {
	for part := range strings.SplitSeq(text, ",") {
		name, layout, has := strings.Cut(part, ":")
		at := slices.IndexFunc(fields, func(f field[T]) bool {
			return slices.ContainsFunc(strings.Fields(f.names), func(known string) bool { return strings.EqualFold(known, name) })
		})
		if at < 0 {
			return nil, fmt.Errorf("the field %q is not supported in a Lull pool, which has %s", name, listFields(fields, func(f field[T]) string { return f.names }))
		}
		c := column[T]{field: fields[at]}
		if !has {
			c.width = 20
		} else if c.suffix, err = c.cutWidth(layout); err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	return columns, nil
}

func listFields[F any](fields []F, name func(F) string) string {
	var names []string
	for _, f := range fields {
		names = append(names, strings.Fields(name(f))...)
	}
	return strings.Join(names, " ")
}

// columnsOf reads whichever format a call has, or else the one in its environment, or else standard.
func columnsOf[T any](c *call, getenv func(string) string, standard string, fields []field[T]) ([]column[T], error) {
	variable := strings.ToUpper(c.Name) + "_FORMAT"
	switch {
	case c.has("format"):
		return parseFormat(c.value("format"), fields)
	case c.has("Format"):
		return parseLongFormat(c.value("Format"), fields)
	case c.has("long", "start", "summarize", "Node"):
	case getenv(variable) != "":
		return parseFormat(getenv(variable), fields)
	case getenv(variable+"2") != "":
		return parseLongFormat(getenv(variable+"2"), fields)
	}
	return parseFormat(standard, fields)
}

// pad cuts or fills a text to a width, unless that is 0.
func pad(text string, width int, right bool) string {
	if width == 0 {
		return text
	} else if right {
		return fmt.Sprintf("%*.*s", width, width, text)
	}
	return fmt.Sprintf("%-*.*s", width, width, text)
}

func printTable[T any](to io.Writer, columns []column[T], rows []T, header bool) error {
	for i := range columns {
		if c := &columns[i]; c.fit {
			c.width = len(c.head)
			for _, r := range rows {
				c.width = max(c.width, utf8.RuneCountInString(c.value(r)))
			}
		}
	}
	out := bufio.NewWriter(to)
	line := func(text func(column[T]) string) {
		for _, c := range columns {
			if c.value != nil {
				fmt.Fprint(out, pad(text(c), c.width, c.right))
			}
			fmt.Fprint(out, c.suffix)
		}
		fmt.Fprintln(out)
	}
	if header {
		line(func(c column[T]) string { return c.head })
	}
	for _, r := range rows {
		line(func(c column[T]) string { return c.value(r) })
	}
	return out.Flush()
}

// sortRows orders rows by a --sort, which lists fields' letters, each with - before it to reverse it.
func sortRows[T any](rows []T, order string, fields []field[T]) error {
	for _, key := range slices.Backward(splitList(order)) {
		columns, err := parseFormat("%"+strings.TrimLeft(key, "+-#"), fields)
		if err != nil {
			return fmt.Errorf("--sort: %w", err)
		}
		sign, value := 1, columns[len(columns)-1].value
		if strings.HasPrefix(key, "-") {
			sign = -1
		}
		slices.SortStableFunc(rows, func(a, b T) int { return sign * compareValues(value(a), value(b)) })
	}
	return nil
}

// compareValues puts numbers, durations and IDs in the order of their sizes, and other texts in that of the alphabet.
func compareValues(a, b string) int {
	const numeric = "0123456789:-"
	jobA, indexA, _ := strings.Cut(a, "_")
	jobB, indexB, _ := strings.Cut(b, "_")
	if strings.Trim(jobA+jobB, numeric) == "" {
		return cmp.Or(len(jobA)-len(jobB), cmp.Compare(jobA, jobB), len(indexA)-len(indexB), cmp.Compare(indexA, indexB))
	}
	return cmp.Compare(a, b)
}
