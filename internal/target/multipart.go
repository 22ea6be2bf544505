package target

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"
	"unicode"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// decodeBase64 takes only the spelling that $bytes has, so that equal bytes always compare as equal.
func decodeBase64(value any) ([]byte, error) {
	text, ok := value.(string)
	if !ok {
		return nil, fmt.Errorf("base64 needs a string, and this is of type %s", expr.TypeOf(value))
	}
	data, err := base64.StdEncoding.Strict().DecodeString(text)
	if err != nil || strings.ContainsAny(text, "\r\n") {
		return nil, errors.New("it is not standard base64 with padding, and without line breaks or a data: prefix")
	}
	return data, nil
}

// encodeMultipart derives the boundary from the content, so that every send of a task has the same bytes.
func encodeMultipart(fields map[string]any, arrays profile.Arrays) (body []byte, contentType string, err error) {
	var out bytes.Buffer
	form := multipart.NewWriter(&out)
	_ = form.SetBoundary(strings.TrimPrefix(canon.Sum(fields), "sha256:")) // 64 hex digits are a valid boundary
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		err := flatten(name, fields[name], arrays.InForm(name), isFile, func(name string, value any) error {
			if out.Len() > maxRequestBytes {
				return errRequestTooBig
			}
			return writePart(form, name, value)
		})
		if err != nil {
			return nil, "", fmt.Errorf("%.100q: %w", name, err)
		}
	}
	err = form.Close()
	return out.Bytes(), form.FormDataContentType(), err
}

func isFile(value any) bool {
	object, _ := value.(map[string]any)
	_, has := object["base64"]
	return has
}

func writePart(form *multipart.Writer, name string, value any) error {
	file, _ := value.(map[string]any)
	filename, _ := file["filename"].(string)
	contentType, _ := file["content_type"].(string)
	switch {
	case strings.ContainsFunc(name+filename+contentType, unicode.IsControl):
		return errors.New("a name, a filename or a content_type has a control character")
	case file == nil:
		text, _ := scalar(value)
		return form.WriteField(name, text)
	case filename == "":
		return errors.New(`a file needs a "filename"`)
	}
	data, err := decodeBase64(file["base64"])
	if err != nil {
		return err
	}
	part, err := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition(name, filename)},
		"Content-Type":        {cmp.Or(contentType, "application/octet-stream")},
	})
	if err == nil {
		_, err = part.Write(data)
	}
	return err
}
