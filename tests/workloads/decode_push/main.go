// decode_push pyroscope|otlp: reads the body of a request with the backends' own libraries, and
// prints its profiles as JSON. It fails on anything that they find wrong.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"google.golang.org/protobuf/encoding/protowire"
)

type sample struct {
	Stack  []string          `json:"stack"` // innermost first
	Labels map[string]string `json:"labels"`
	Value  int64             `json:"value"`
}

type decoded struct {
	Labels   map[string]string `json:"labels"`
	Type     string            `json:"type"`
	Time     int64             `json:"time"`
	Duration int64             `json:"duration"`
	Period   int64             `json:"period"`
	Samples  []sample          `json:"samples"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func fields(message []byte, wanted protowire.Number) (found [][]byte) {
	for len(message) > 0 {
		number, _, tagSize := protowire.ConsumeTag(message)
		value, size := protowire.ConsumeBytes(message[tagSize:])
		if number == wanted {
			found = append(found, value)
		}
		message = message[tagSize+size:]
	}
	return found
}

func fromPprof(labels map[string]string, parsed *profile.Profile) decoded {
	last := len(parsed.SampleType) - 1
	kind := parsed.SampleType[last]
	out := decoded{labels, kind.Type + "/" + kind.Unit, parsed.TimeNanos, parsed.DurationNanos, parsed.Period, nil}
	for _, each := range parsed.Sample {
		one := sample{Labels: map[string]string{}, Value: each.Value[last]}
		for _, location := range each.Location {
			for _, line := range location.Line {
				one.Stack = append(one.Stack, line.Function.Name)
			}
		}
		for key, values := range each.Label {
			one.Labels[key] = values[0]
		}
		for key := range each.NumLabel {
			one.Labels[key] = "a number"
		}
		out.Samples = append(out.Samples, one)
	}
	return out
}

func fromPyroscope(body []byte) (all []decoded) {
	for _, series := range fields(body, 1) {
		labels := map[string]string{}
		for _, pair := range fields(series, 1) {
			labels[string(fields(pair, 1)[0])] = string(fields(pair, 2)[0])
		}
		for _, raw := range fields(series, 2) {
			all = append(all, fromPprof(labels, must(profile.ParseData(fields(raw, 1)[0]))))
		}
	}
	return all
}

func fromOtlpSample(tables pprofile.ProfilesDictionary, each pprofile.Sample) sample {
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	one := sample{Labels: map[string]string{}, Value: each.Values().At(0)}
	for _, index := range tables.StackTable().At(int(each.StackIndex())).LocationIndices().All() {
		location := tables.LocationTable().At(int(index))
		text(tables.MappingTable().At(int(location.MappingIndex())).FilenameStrindex())
		for _, line := range location.Lines().All() {
			function := tables.FunctionTable().At(int(line.FunctionIndex()))
			one.Stack = append(one.Stack, text(function.NameStrindex()))
		}
	}
	for _, index := range each.AttributeIndices().All() {
		attribute := tables.AttributeTable().At(int(index))
		one.Labels[text(attribute.KeyStrindex())] = attribute.Value().Str()
	}
	return one
}

func fromOtlp(body []byte) (all []decoded) {
	profiles := must((&pprofile.ProtoUnmarshaler{}).UnmarshalProfiles(body))
	tables := profiles.Dictionary()
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	if text(0) != "" || tables.StackTable().At(0).LocationIndices().Len() != 0 ||
		tables.LocationTable().At(0).Lines().Len() != 0 || tables.LinkTable().Len() != 1 {
		log.Fatal("a table does not begin with its zero")
	}
	for _, resource := range profiles.ResourceProfiles().All() {
		labels := map[string]string{}
		for key, value := range resource.Resource().Attributes().All() {
			labels[key] = value.Str()
		}
		for _, each := range resource.ScopeProfiles().At(0).Profiles().All() {
			kind := text(each.SampleType().TypeStrindex()) + "/" + text(each.SampleType().UnitStrindex())
			out := decoded{labels, kind, int64(each.Time()), int64(each.DurationNano()), each.Period(), nil}
			for _, one := range each.Samples().All() {
				out.Samples = append(out.Samples, fromOtlpSample(tables, one))
			}
			all = append(all, out)
		}
	}
	return all
}

func main() {
	decode := map[string]func([]byte) []decoded{"pyroscope": fromPyroscope, "otlp": fromOtlp}
	os.Stdout.Write(must(json.Marshal(decode[os.Args[1]](must(io.ReadAll(os.Stdin))))))
}
